#include "text/tokenizer/tokenizer.h"

#include <atomic>
#include <map>

#include "base/log.h"
#include "base/sizes.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/stream_decoder.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

Result<MarkedText> mark(std::string_view text, std::span<const ByteRange> literal) {
  if (text.size() > kMaxTextBytes) {
    return fail(ErrorKind::bad_input, "the text has {} bytes, more than the limit of {}; split it",
                with_commas(text.size()), in_binary_units(kMaxTextBytes));
  }
  if (const std::optional<size_t> offset = find_invalid_utf8(text)) {
    return fail(ErrorKind::bad_input, "the text is not valid UTF-8 at byte {} (0x{:02X}); convert it to UTF-8", *offset,
                static_cast<uint8_t>(text[*offset]));
  }
  MarkedText marked;
  for (const ByteRange range : literal) {
    if (range.begin < marked.size() || range.end < range.begin || range.end > text.size()) {
      return fail(ErrorKind::bad_input, "the literal range {} to {} is out of order or outside a prompt of {} bytes",
                  range.begin, range.end, text.size());
    }
    marked.append(slice(text, {marked.size(), range.begin}), false);
    marked.append(slice(text, range), true);
  }
  marked.append(text.substr(marked.size()), false);
  return marked;
}

/// Gives each added token its id, which for a new one is the next free id.
Result<std::map<TokenId, AddedToken>> enter_added_tokens(std::vector<AddedToken> tokens, Vocabulary& vocabulary) {
  std::map<TokenId, AddedToken> by_id;
  bool warned = false;
  for (AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    const std::optional<TokenId> known = vocabulary.find(token.content);
    const TokenId id = known.value_or(static_cast<TokenId>(vocabulary.size()));
    if (!known) TRY(vocabulary.add(token.content, id));
    if (token.stated_id && *token.stated_id != id && !std::exchange(warned, true)) {
      log_warning(formatted("the added token '{:.40}' is listed with the id {} but gets {}, as in transformers",
                            token.content, *token.stated_id, id));
    }
    token.special = token.special || by_id[id].special;
    by_id[id] = std::move(token);
  }
  return by_id;
}

}  // namespace

/// The stages of encoding, in the order: raw added tokens, normaliser, normalised added tokens, words, merges.
class Tokenizer::Parts {
 public:
  Status build(TokenizerDescription from) {
    description_ = std::move(from);
    normalizer_ = TRY(Normalizer::build(description_.normalizer));
    pre_tokenizer_ = TRY(PreTokenizer::build(description_.pre_tokenizer));
    bpe_ = TRY(Bpe::build(description_.vocabulary, std::exchange(description_.merges, {}), description_.bpe));
    TRY(build_finders(TRY(enter_added_tokens(std::exchange(description_.added_tokens, {}), description_.vocabulary))));
    TRY(check_ids(description_.before_text));
    return check_ids(description_.after_text);
  }

  Status encode(std::string_view text, std::span<const ByteRange> literal, std::vector<TokenId>& ids) const {
    const MarkedText marked = TRY(mark(text, literal));
    // Some vocabularies could also reach a special token by merging its letters.
    WordEncoder words(bpe_, literal.empty() ? nullptr : &special_);
    for (const auto& [range, id] : raw_tokens_.cut(marked)) {
      MarkedText section;
      section.append(marked, range);
      TRY(encode_section(std::move(section), range.begin == 0, words, ids));
      if (id != kNoToken) ids.push_back(id);
    }
    if (words.dropped_text() && !warned_of_dropped_text_.test_and_set()) {
      log_warning("the text holds characters that this model's vocabulary cannot write; they are left out");
    }
    return {};
  }

  const TokenizerDescription& description() const { return description_; }
  bool is_special(TokenId id) const { return id >= 0 && id < std::ssize(special_) && special_[id]; }

  std::string_view spelling_to_decode(TokenId id) const {
    const auto found = normalized_spellings_.find(id);
    return found == normalized_spellings_.end() ? description_.vocabulary.spelling(id) : found->second;
  }

 private:
  Status build_finders(std::map<TokenId, AddedToken> tokens) {
    special_.resize(description_.vocabulary.size());
    std::vector<AddedTokenFinder::Entry> raw;
    std::vector<AddedTokenFinder::Entry> normalized;
    for (auto& [id, token] : tokens) {
      special_[id] = token.special;
      if (token.normalized) {
        token.content = TRY(normalizer_.apply(TRY(mark(token.content, {})))).bytes();
        normalized_spellings_[id] = token.content;
      }
      (token.normalized ? normalized : raw).push_back({std::move(token), id});
    }
    raw_tokens_ = AddedTokenFinder(std::move(raw));
    normalized_tokens_ = AddedTokenFinder(std::move(normalized));
    return {};
  }

  Status check_ids(std::span<const TokenId> ids) const {
    for (const TokenId id : ids) {
      if (!description_.vocabulary.spelling(id).empty()) continue;
      return fail(ErrorKind::bad_input, "the post-processor adds the id {}, which is not in the vocabulary", id);
    }
    return {};
  }

  Status encode_section(MarkedText section, bool starts_text, WordEncoder& words, std::vector<TokenId>& ids) const {
    const MarkedText text = TRY(normalizer_.apply(std::move(section)));
    const PreTokenizer::WordSink sink = [&](std::string_view word) { words.encode(word, ids); };
    for (const auto& [range, id] : normalized_tokens_.cut(text)) {
      TRY(pre_tokenizer_.cut(slice(text.bytes(), range), starts_text && range.begin == 0, sink));
      if (id != kNoToken) ids.push_back(id);
    }
    return {};
  }

  TokenizerDescription description_;  // less its merges and added tokens, which the stages hold
  AddedTokenFinder raw_tokens_;
  Normalizer normalizer_;
  AddedTokenFinder normalized_tokens_;
  PreTokenizer pre_tokenizer_;
  Bpe bpe_;
  std::map<TokenId, std::string> normalized_spellings_;
  std::vector<bool> special_;  // by id
  mutable std::atomic_flag warned_of_dropped_text_;
};

Result<Tokenizer> Tokenizer::load(const std::filesystem::path& folder) {
  Result<Tokenizer> tokenizer = build(TRY(read_tokenizer_folder(folder)));
  if (!tokenizer) return within((folder / "tokenizer.json").string(), tokenizer.error());
  return tokenizer;
}

Result<Tokenizer> Tokenizer::build(TokenizerDescription description) {
  auto parts = std::make_shared<Parts>();
  TRY(parts->build(std::move(description)));
  return Tokenizer(std::move(parts));
}

Result<std::vector<TokenId>> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  const TokenizerDescription& description = parts_->description();
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = description.before_text;
  TRY(parts_->encode(text, {}, ids));
  if (add_special_tokens) ids.insert(ids.end(), description.after_text.begin(), description.after_text.end());
  return ids;
}

Result<std::vector<TokenId>> Tokenizer::encode(const Prompt& prompt) const {
  std::vector<TokenId> ids;
  TRY(parts_->encode(prompt.text, prompt.literal, ids));
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  StreamDecoder decoder(*this, {.skip_special_tokens = skip_special_tokens});
  std::string text;
  for (const TokenId id : ids) text += decoder.push(id);
  return text += decoder.finish();
}

size_t Tokenizer::size() const { return parts_->description().vocabulary.size(); }

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  return spelling.empty() ? std::nullopt : parts_->description().vocabulary.find(spelling);
}

std::string_view Tokenizer::spelling(TokenId id) const { return parts_->description().vocabulary.spelling(id); }
bool Tokenizer::is_special(TokenId id) const { return parts_->is_special(id); }
std::optional<TokenId> Tokenizer::bos() const { return find(parts_->description().bos_token); }
std::optional<TokenId> Tokenizer::eos() const { return find(parts_->description().eos_token); }
const Decoding& Tokenizer::decoding() const { return parts_->description().decoding; }
std::string_view Tokenizer::spelling_to_decode(TokenId id) const { return parts_->spelling_to_decode(id); }

}  // namespace lanefold
