#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"
#include "text/prompt.h"

namespace lanefold {

struct Decoding;
struct TokenizerDescription;

constexpr size_t kMaxTextBytes = size_t{32} << 20;

/// Turns text into token ids and back. Copies are cheap, and any number of threads may use one at once.
class Tokenizer {
 public:
  /// Reads tokenizer.json and the settings beside it, as transformers' AutoTokenizer does.
  static Result<Tokenizer> load(const std::filesystem::path& folder);
  static Result<Tokenizer> build(TokenizerDescription description);

  /// A raw prompt: special tokens in the text are parsed. `add_special_tokens` adds what the model expects around a
  /// text, such as BOS, even if the text already has it.
  Result<std::vector<TokenId>> encode(std::string_view text, bool add_special_tokens) const;

  /// A rendered chat: nothing is added, and no special token overlaps a literal range.
  Result<std::vector<TokenId>> encode(const Prompt& prompt) const;

  /// Always valid UTF-8. Ids outside the vocabulary give no text.
  std::string decode(std::span<const TokenId> ids, bool skip_special_tokens = false) const;

  /// One more than the largest id.
  size_t size() const;

  /// Both use the vocabulary's own spelling, such as "Ġthe" or "<|im_end|>". An unknown id has the empty spelling.
  std::optional<TokenId> find(std::string_view spelling) const;
  std::string_view spelling(TokenId id) const;

  bool is_special(TokenId id) const;
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;

 private:
  friend class StreamDecoder;
  class Parts;

  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  const Decoding& decoding() const;
  /// An added token that is sought in normalised text decodes to its normalised spelling.
  std::string_view spelling_to_decode(TokenId id) const;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace lanefold
