#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

namespace lanefold {

/// What a GGUF holds under `tokenizer.ggml`.
struct GgufVocabulary {
  enum class Kind : uint8_t { plain, user_defined, control };

  std::string model;  // llama for SentencePiece, gemma4 for its pieces with merges, gpt2 for byte-level BPE
  std::string pre;    // names the patterns that cut the last one's text into words
  std::vector<std::string_view> tokens;
  std::vector<Kind> kinds;     // one for each token
  std::vector<double> scores;  // one for each token, or none
  std::vector<std::string_view> merges;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::optional<bool> add_bos;
  bool add_eos = false;
  bool add_space_prefix = true;  // of SentencePiece
  bool nfc = false;
  bool strips_after_added_tokens = false;  // as Phi-3 does
};

/// The tokenizer that gives llama.cpp's ids.
Result<TokenizerDescription> describe_gguf_vocabulary(const GgufVocabulary& gguf);

}  // namespace lanefold
