#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace lanefold {

Result<Bpe> Bpe::build(const Vocabulary& vocabulary, const std::vector<Merge>& merges, const BpeOptions& options) {
  Bpe bpe;
  bpe.vocabulary_ = &vocabulary;
  bpe.end_of_words_ = static_cast<TokenId>(vocabulary.size());
  bpe.options_ = options;
  if (options.unknown_token) {
    bpe.unknown_ = bpe.find(*options.unknown_token);
    if (bpe.unknown_ == kNoToken) {
      return fail(ErrorKind::bad_input, "the unk_token '{:.40}' is not in the vocabulary", *options.unknown_token);
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    bpe.byte_tokens_[byte] = options.byte_fallback ? bpe.find(formatted("<0x{:02X}>", byte)) : kNoToken;
  }
  bpe.slots_.resize(std::bit_ceil((merges.size() * 3 / 2) + 2));
  uint32_t rank = 0;
  for (size_t i = 0; i < merges.size(); ++i) {
    const std::vector<float>& scores = options.scores;
    if (i > 0 && (scores.empty() || scores[merges[i].merged] != scores[merges[i - 1].merged])) ++rank;
    bpe.slots_[bpe.slot_of(merges[i].left, merges[i].right)] = {merges[i], rank};
  }
  return bpe;
}

size_t Bpe::slot_of(TokenId left, TokenId right) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // Fibonacci hashing, whose best bits are the highest
  const uint64_t hash = ((static_cast<uint64_t>(left) * kMaxVocabularySize) + right) * kGoldenRatio;
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash >> std::countl_zero(mask);; index = (index + 1) & mask) {
    const Merge& merge = slots_[index];
    if (merge.merged == kNoToken || (merge.left == left && merge.right == right)) return index;
  }
}

TokenId Bpe::find(std::string_view spelling) const {
  const TokenId id = vocabulary_->find(spelling).value_or(kNoToken);
  return id < end_of_words_ ? id : kNoToken;
}

void WordEncoder::encode(std::string_view word, std::vector<TokenId>& ids) {
  if (const TokenId whole = bpe_.options_.ignore_merges ? bpe_.find(word) : kNoToken; allows(whole)) {
    ids.push_back(whole);
    return;
  }
  symbols_.clear();
  add_characters(word);
  apply_merges();
  for (const Symbol& symbol : symbols_) {
    if (symbol.id != kNoToken) ids.push_back(symbol.id);
  }
}

void WordEncoder::add_symbol(TokenId id) {
  const auto place = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({id, place - 1, place + 1});
}

bool WordEncoder::add_bytes(std::string_view character) {
  const auto token_of = [&](char byte) { return bpe_.byte_tokens_[static_cast<uint8_t>(byte)]; };
  if (std::ranges::count(character, kNoToken, token_of) != 0) return false;
  for (const char byte : character) add_symbol(token_of(byte));
  return true;
}

void WordEncoder::add_characters(std::string_view word) {
  bool owes_unknown = false;
  while (!word.empty()) {
    const std::string_view character = first_character(word);
    word.remove_prefix(character.size());
    if (const TokenId id = bpe_.find(character); id != kNoToken) {
      if (std::exchange(owes_unknown, false)) add_symbol(bpe_.unknown_);
      add_symbol(id);
    } else if (add_bytes(character)) {
      continue;
    } else if (bpe_.unknown_ == kNoToken) {
      dropped_text_ = true;
    } else if (std::exchange(owes_unknown, true) && !bpe_.options_.fuse_unknown) {
      add_symbol(bpe_.unknown_);
    }
  }
  if (owes_unknown) add_symbol(bpe_.unknown_);
}

void WordEncoder::propose(int32_t left) {
  if (left < 0 || symbols_[left].next == std::ssize(symbols_)) return;
  const Bpe::RankedMerge& merge = bpe_.slots_[bpe_.slot_of(symbols_[left].id, symbols_[symbols_[left].next].id)];
  if (!allows(merge.merged)) return;
  candidates_.push_back({(uint64_t{merge.rank} << 32) | static_cast<uint32_t>(left), &merge});
  std::push_heap(candidates_.begin(), candidates_.end());
}

void WordEncoder::apply_merges() {
  const auto end = static_cast<int32_t>(symbols_.size());
  for (int32_t place = 0; place < end; ++place) propose(place);
  while (!candidates_.empty()) {
    std::pop_heap(candidates_.begin(), candidates_.end());
    const auto [order, merge] = candidates_.back();
    candidates_.pop_back();
    const auto place = static_cast<int32_t>(order);
    Symbol& left = symbols_[place];
    // An earlier merge may have taken either symbol.
    if (left.id != merge->left || left.next == end || symbols_[left.next].id != merge->right) continue;
    Symbol& right = symbols_[left.next];
    left.id = merge->merged;
    left.next = right.next;
    right.id = kNoToken;
    if (left.next != end) symbols_[left.next].previous = place;
    propose(left.previous);
    propose(place);
  }
}

}  // namespace lanefold
