#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/vocabulary.h"

// A tokenizer as plain data, whichever file it came from. Every string is valid UTF-8.

namespace lanefold {

/// U+2581, which SentencePiece writes for a space.
constexpr const char* kSpaceMarker = "▁";

/// The words of GPT-2, which are also those of the ByteLevel pre-tokenizer.
constexpr const char* kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct Pattern {
  std::string text;
  bool is_regex = true;  // in Oniguruma's syntax; otherwise the text stands for itself
};

enum class UnicodeForm : uint8_t { nfc, nfd, nfkc, nfkd };

struct Prepend {
  std::string prefix;
};

struct Replace {
  Pattern pattern;
  std::string replacement;
};

using NormalizerStep = std::variant<UnicodeForm, Prepend, Replace>;

/// What becomes of the text that a Split matches.
enum class SplitBehavior : uint8_t { isolated, removed, contiguous, merged_with_previous, merged_with_next };

struct Split {
  Pattern pattern;
  SplitBehavior behavior = SplitBehavior::isolated;
  bool invert = false;
};

enum class PrependScheme : uint8_t { never, first, always };

/// Writes spaces as `marker`, and puts one before a piece that does not start with it.
struct MarkSpaces {
  std::string marker;
  PrependScheme scheme = PrependScheme::always;
};

/// Writes each byte as one printable character.
struct SpellBytes {};

using PreTokenizerStep = std::variant<Split, MarkSpaces, SpellBytes>;

/// A token that is found in the text before the text is cut into words.
struct AddedToken {
  std::string content;
  bool special = false;
  bool normalized = false;   // sought in the normalised text
  bool single_word = false;  // only where no word character touches it
  bool lstrip = false;       // swallows the white space before it
  bool rstrip = false;
  std::optional<int64_t> stated_id;  // only checked: a token keeps its id in the vocabulary, or takes the next one
};

struct BpeOptions {
  std::optional<std::string> unknown_token;
  bool fuse_unknown = false;   // one unknown token for a run of unknown characters
  bool byte_fallback = false;  // an unknown character becomes tokens like <0xE2>
  bool ignore_merges = false;  // a word that is in the vocabulary is one token
  std::vector<float> scores;   // by id, if given: of merges into tokens that score alike, the leftmost goes first
};

/// What the start of a decoded text loses, to undo the space that encoding put there.
enum class LeadingSpace : uint8_t { kept, one_dropped, markers_of_first_token_dropped };

struct Decoding {
  bool spelled_bytes = false;  // undoes SpellBytes
  std::string space_marker;    // read as a space, unless empty
  bool byte_fallback = false;
  LeadingSpace leading_space = LeadingSpace::kept;
};

struct TokenizerDescription {
  Vocabulary vocabulary;
  std::vector<Merge> merges;  // the earliest is applied first
  BpeOptions bpe;
  std::vector<AddedToken> added_tokens;  // a repeated content takes the later flags
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  std::vector<TokenId> before_text;  // these two surround a raw prompt
  std::vector<TokenId> after_text;
  Decoding decoding;
  std::string bos_token;  // empty where there is none
  std::string eos_token;
};

}  // namespace lanefold
