#pragma once

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

constexpr int kMaxHeadSize = 256;

/// One layer's cache. A page is [keys, values][head][token][head size], so that a head's tokens are one run of memory.
struct PagedCache {
  enum Half { keys, values };

  uint16_t* numbers;
  int heads;
  int head_size;

  /// Counts rows of head_size numbers.
  DEVICE uint32_t key_row(int head, int slot) const {
    const auto place = static_cast<unsigned>(slot);
    return (place / kPageTokens * 2 * heads + head) * kPageTokens + place % kPageTokens;
  }
  DEVICE uint16_t* in_row(Half half, uint32_t key_row) const {
    return numbers + size_t{key_row + half * heads * kPageTokens} * head_size;
  }
  DEVICE uint16_t* at(Half half, int head, int slot) const { return in_row(half, key_row(head, slot)); }
};

inline PagedCache paged_cache(const Call& call, CacheId id) {
  return {call.address<uint16_t>(id), (*call.program)[id].heads, (*call.program)[id].head_size};
}

constexpr std::string_view kServedHeads = "heads of up to 256 numbers, in multiples of 8";
inline bool serves_head_size(int size) { return size % 8 == 0 && size <= kMaxHeadSize; }

}  // namespace lanefold::gpu
