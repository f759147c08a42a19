#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"

namespace lanefold {

constexpr int64_t kMaxVocabularySize = int64_t{1} << 22;
constexpr size_t kMaxTokenBytes = 4096;
constexpr TokenId kNoToken = -1;

/// Two neighbouring tokens, and the one that they become.
struct Merge {
  TokenId left = kNoToken;
  TokenId right = kNoToken;
  TokenId merged = kNoToken;
};

struct SpelledMerge {
  std::string_view left;
  std::string_view right;
};

/// Spellings and ids, both ways. Flat arrays, because an allocation per token would dominate start-up.
class Vocabulary {
 public:
  void reserve(size_t count);

  /// Ids may come in any order and leave gaps. A repeated spelling is found under its later id.
  Status add(std::string_view spelling, int64_t id);

  std::optional<TokenId> find(std::string_view spelling) const;
  Result<std::vector<Merge>> find_merges(std::span<const SpelledMerge> spelled) const;

  /// Empty for an id that has no token.
  std::string_view spelling(TokenId id) const;

  /// One more than the largest id.
  size_t size() const { return places_.size(); }

 private:
  struct Place {
    uint32_t offset = 0;
    uint32_t length = 0;
  };
  struct Slot {
    uint32_t hash = 0;
    TokenId id = kNoToken;
  };

  /// The slot that holds this spelling, or the free one where it belongs.
  size_t slot_of(std::string_view spelling, uint32_t hash) const;
  void prefetch(std::span<const uint32_t> hashes) const;
  Status find_batch(std::span<const SpelledMerge> batch, std::vector<Merge>& merges) const;

  std::string letters_;                             // every spelling, end to end
  std::vector<Place> places_;                       // by id
  std::vector<Slot> slots_ = std::vector<Slot>(2);  // linear probing; a power of two, at most half full
  size_t count_ = 0;
};

}  // namespace lanefold
