#include "text/tokenizer/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/log.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/word_patterns.h"

namespace lanefold {
namespace {

using Kind = GgufVocabulary::Kind;

/// Every way to cut a piece in two is tried, which takes time in the square of its length.
constexpr size_t kMaxPieceBytes = 256;

struct Words {
  std::string_view names;               // values of `pre`, each between spaces
  std::array<const char*, 5> patterns;  // each cuts what those before it left
  bool whole_words = false;             // a word in the vocabulary is one token
  bool adds_bos = false;                // unless the file says otherwise
};

constexpr Words kWords[] = {
    {" llama-bpe llama3 llama-v3 falcon3 ", {kLlama3Words}, true, true},
    {" tekken pixtral ", {kTekkenWords}, true, true},
    {" glm4 ", {kLlama3Words}, true},
    {" dbrx smaug-bpe ", {kLlama3Words}},
    {" qwen2 deepseek-r1-qwen stablelm2 megrez ", {kQwen2Words}},
    {" qwen35 ", {kQwen35Words}},
    {" gpt-4o llama4 ", {kGpt4oWords}},
    {" gpt-2 phi-2 mpt olmo jais trillion ", {kGpt2Words}},
    {" smollm starcoder refact command-r minerva-7b ", {R"(\p{N})", kGpt2Words}},
    {" deepseek-coder ",
     {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", R"(\p{N})"}},
    {" falcon ", {R"([\p{P}$+<=>^~|`]+)", kGpt2Words, "[0-9]{3}"}},
    {" default ", {R"([\p{P}$+<=>^~|]+)", kGpt2Words, R"(\p{N}+)", "[0-9]{3}"}},
};

Result<const Words*> find_words(std::string_view pre) {
  if (pre.empty()) {
    log_warning(
        "the GGUF does not name its pre-tokenizer, so llama.cpp's default is used, which may not be the model's");
    pre = "default";
  }
  for (const Words& words : kWords) {
    if (words.names.find(formatted(" {} ", pre)) != std::string_view::npos) return &words;
  }
  return fail(ErrorKind::unsupported,
              "the pre-tokenizer '{:.40}' is not supported; use the model's safetensors release", pre);
}

Status add_listed_merges(const GgufVocabulary& gguf, TokenizerDescription& description) {
  std::vector<SpelledMerge> merges;
  for (const std::string_view both : gguf.merges) {
    const size_t space = both.find(' ', 1);
    if (space == std::string_view::npos) return fail(ErrorKind::bad_input, "the merge '{:.80}' is not a pair", both);
    merges.push_back({both.substr(0, space), both.substr(space + 1)});
  }
  description.merges = TRY(description.vocabulary.find_merges(merges));
  return {};
}

/// Gives whether BOS is added by default.
Result<bool> describe_byte_level(const GgufVocabulary& gguf, TokenizerDescription& description) {
  const Words& words = *TRY(find_words(gguf.pre));
  for (const char* pattern : words.patterns) {
    if (pattern != nullptr) description.pre_tokenizer.emplace_back(Split{{pattern}});
  }
  description.pre_tokenizer.emplace_back(SpellBytes{});
  description.bpe.ignore_merges = words.whole_words;
  description.decoding.spelled_bytes = true;
  TRY(add_listed_merges(gguf, description));
  return words.adds_bos;
}

/// Gemma 4 has SentencePiece's spelling, and a list of merges.
Status describe_merged_pieces(const GgufVocabulary& gguf, TokenizerDescription& description) {
  description.bpe.byte_fallback = true;
  description.normalizer.emplace_back(Replace{{" ", false}, kSpaceMarker});
  description.decoding = {.space_marker = kSpaceMarker, .byte_fallback = true};
  return add_listed_merges(gguf, description);
}

/// SentencePiece joins any two neighbours that make a piece, the best-scoring piece first.
Status describe_sentence_pieces(const GgufVocabulary& gguf, TokenizerDescription& description) {
  const Vocabulary& vocabulary = description.vocabulary;
  std::vector<float>& scores = description.bpe.scores;
  for (const double score : gguf.scores) scores.push_back(std::isnan(score) ? 0 : std::clamp(score, -1e38, 1e38));
  scores.resize(gguf.tokens.size());
  for (TokenId id = 0; id < std::ssize(gguf.tokens); ++id) {
    const std::string_view piece = gguf.tokens[id];
    if (gguf.kinds[id] != Kind::plain) continue;
    if (piece.size() > kMaxPieceBytes) {
      return fail(ErrorKind::bad_input, "token {} passes the limit of {} bytes a piece", id, kMaxPieceBytes);
    }
    for (size_t cut = 1; cut < piece.size(); ++cut) {
      const std::optional<TokenId> left = vocabulary.find(piece.substr(0, cut));
      const std::optional<TokenId> right = left ? vocabulary.find(piece.substr(cut)) : std::nullopt;
      if (right) description.merges.push_back({*left, *right, id});
    }
  }
  std::ranges::stable_sort(description.merges, std::greater(),
                           [&](const Merge& merge) { return scores[merge.merged]; });

  description.bpe.byte_fallback = true;
  if (gguf.add_space_prefix) description.normalizer.emplace_back(Prepend{kSpaceMarker});
  description.normalizer.emplace_back(Replace{{" ", false}, kSpaceMarker});
  description.decoding = {.space_marker = kSpaceMarker, .byte_fallback = true};
  if (gguf.add_space_prefix) description.decoding.leading_space = LeadingSpace::one_dropped;
  return {};
}

Status add_tokens(const GgufVocabulary& gguf, TokenizerDescription& description) {
  description.vocabulary.reserve(gguf.tokens.size());
  for (TokenId id = 0; id < std::ssize(gguf.tokens); ++id) {
    const std::string_view token = gguf.tokens[id];
    if (find_invalid_utf8(token))
      return fail(ErrorKind::bad_input, "token {} is not valid UTF-8; convert it again", id);
    if (token.empty()) continue;
    TRY(description.vocabulary.add(token, id));
    if (gguf.kinds[id] == Kind::plain) continue;
    const bool strips =
        gguf.strips_after_added_tokens && token != "<unk>" && token != "<s>" && token != "<|endoftext|>";
    description.added_tokens.push_back(
        {.content = std::string(token), .special = gguf.kinds[id] == Kind::control, .rstrip = strips});
  }
  return {};
}

}  // namespace

Result<TokenizerDescription> describe_gguf_vocabulary(const GgufVocabulary& gguf) {
  const bool is_byte_level = gguf.model == "gpt2";
  if (!is_byte_level && gguf.model != "llama" && gguf.model != "gemma4") {
    return fail(
        ErrorKind::unsupported,
        "the vocabulary is of the kind '{:.40}', and lanefold knows only llama, gemma4 and gpt2; use the model's "
        "safetensors release",
        gguf.model);
  }
  TokenizerDescription description;
  TRY(add_tokens(gguf, description));
  if (gguf.nfc) description.normalizer.emplace_back(UnicodeForm::nfc);
  bool adds_bos = true;
  if (is_byte_level) {
    adds_bos = TRY(describe_byte_level(gguf, description));
  } else if (gguf.model == "gemma4") {
    TRY(describe_merged_pieces(gguf, description));
  } else {
    TRY(describe_sentence_pieces(gguf, description));
  }

  const TokenId bos = gguf.bos.value_or(is_byte_level ? kNoToken : 1);
  const TokenId eos = gguf.eos.value_or(is_byte_level ? kNoToken : 2);
  description.bos_token = description.vocabulary.spelling(bos);
  description.eos_token = description.vocabulary.spelling(eos);
  // Early Gemma 4 files wrongly say that it needs none.
  if (gguf.add_bos.value_or(adds_bos) || gguf.model == "gemma4") description.before_text = {bos};
  if (gguf.add_eos) description.after_text = {eos};
  return description;
}

}  // namespace lanefold
