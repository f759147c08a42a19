#include "text/tokenizer/vocabulary.h"

#include <bit>
#include <utility>

namespace lanefold {
namespace {

uint32_t hash_of(std::string_view spelling) { return static_cast<uint32_t>(std::hash<std::string_view>{}(spelling)); }

}  // namespace

void Vocabulary::reserve(size_t count) {
  if (2 * count <= slots_.size()) return;
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(std::bit_ceil(2 * count)));
  for (const Slot slot : old) {
    if (slot.id != kNoToken) slots_[slot_of(spelling(slot.id), slot.hash)] = slot;
  }
}

Status Vocabulary::add(std::string_view spelling, int64_t id) {
  if (id < 0 || id >= kMaxVocabularySize) {
    return fail(ErrorKind::bad_input, "the token '{:.40}' has the id {}, outside 0 to {}", spelling, id,
                kMaxVocabularySize - 1);
  }
  if (spelling.size() > kMaxTokenBytes || letters_.size() > UINT32_MAX - kMaxTokenBytes) {
    return fail(ErrorKind::bad_input, "token {} passes the limit of {} bytes a token, or 4 GiB in all", id,
                kMaxTokenBytes);
  }
  const auto token = static_cast<TokenId>(id);
  if (const std::string_view owner = this->spelling(token); !owner.empty()) {
    return fail(ErrorKind::bad_input, "the tokens '{:.40}' and '{:.40}' share the id {}", owner, spelling, id);
  }
  if (std::cmp_greater_equal(id, size())) places_.resize(id + 1);
  places_[id] = {static_cast<uint32_t>(letters_.size()), static_cast<uint32_t>(spelling.size())};
  letters_ += spelling;
  reserve(++count_);
  const uint32_t hash = hash_of(spelling);
  slots_[slot_of(spelling, hash)] = {hash, token};
  return {};
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId id = slots_[slot_of(spelling, hash_of(spelling))].id;
  return id == kNoToken ? std::nullopt : std::optional(id);
}

Result<Merge> Vocabulary::find_merge(std::string_view left, std::string_view right) const {
  const std::optional<TokenId> first = find(left);
  const std::optional<TokenId> second = find(right);
  const std::optional<TokenId> merged = find(std::string(left).append(right));
  if (first && second && merged) return Merge{*first, *second, *merged};
  return fail(ErrorKind::bad_input, "the merge of '{:.40}' and '{:.40}' needs a token that is not in the vocabulary",
              left, right);
}

std::string_view Vocabulary::spelling(TokenId id) const {
  if (id < 0 || std::cmp_greater_equal(id, size())) return {};
  return {letters_.data() + places_[id].offset, places_[id].length};
}

size_t Vocabulary::slot_of(std::string_view spelling, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot slot = slots_[index];
    if (slot.id == kNoToken || (slot.hash == hash && this->spelling(slot.id) == spelling)) return index;
  }
}

}  // namespace lanefold
