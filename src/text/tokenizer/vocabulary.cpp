#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace lanefold {
namespace {

// A look-up misses the cache three times in a row: slot, place, letters. The misses of a batch overlap.
constexpr size_t kMergesPerBatch = 32;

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

Result<std::vector<Merge>> Vocabulary::find_merges(std::span<const SpelledMerge> spelled) const {
  std::vector<Merge> merges;
  merges.reserve(spelled.size());
  while (merges.size() < spelled.size()) {
    TRY(find_batch(spelled.subspan(merges.size(), std::min(kMergesPerBatch, spelled.size() - merges.size())), merges));
  }
  return merges;
}

Status Vocabulary::find_batch(std::span<const SpelledMerge> batch, std::vector<Merge>& merges) const {
  std::array<std::string, kMergesPerBatch> joined;
  std::array<uint32_t, 3 * kMergesPerBatch> hashes{};
  for (size_t i = 0; i < batch.size(); ++i) {
    hashes[3 * i] = hash_of(batch[i].left);
    hashes[(3 * i) + 1] = hash_of(batch[i].right);
    hashes[(3 * i) + 2] = hash_of(joined[i].append(batch[i].left).append(batch[i].right));
  }
  prefetch(hashes);
  const uint32_t* hash = hashes.data();
  const auto next_id = [&](std::string_view spelling) { return slots_[slot_of(spelling, *hash++)].id; };
  for (size_t i = 0; i < batch.size(); ++i) {
    const Merge merge{next_id(batch[i].left), next_id(batch[i].right), next_id(joined[i])};
    if (merge.left == kNoToken || merge.right == kNoToken || merge.merged == kNoToken) {
      return fail(ErrorKind::bad_input,
                  "the merge of '{:.40}' and '{:.40}' needs a token that is not in the vocabulary", batch[i].left,
                  batch[i].right);
    }
    merges.push_back(merge);
  }
  return {};
}

void Vocabulary::prefetch(std::span<const uint32_t> hashes) const {
  if (places_.empty()) return;
  const size_t mask = slots_.size() - 1;
  const auto likely_place = [&](uint32_t hash) { return &places_[std::max(0, slots_[hash & mask].id)]; };
  for (const uint32_t hash : hashes) __builtin_prefetch(&slots_[hash & mask]);
  for (const uint32_t hash : hashes) __builtin_prefetch(likely_place(hash));
  for (const uint32_t hash : hashes) __builtin_prefetch(letters_.data() + likely_place(hash)->offset);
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
