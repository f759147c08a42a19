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

  DEVICE uint16_t* at(Half half, int head, int slot) const {
    const auto place = static_cast<unsigned>(slot);
    const unsigned run = (place / kPageTokens * 2 + half) * heads + head;
    return numbers + (static_cast<size_t>(run) * kPageTokens + place % kPageTokens) * head_size;
  }
};

inline PagedCache paged_cache(const Call& call, CacheId id) {
  return {call.address<uint16_t>(id), (*call.program)[id].heads, (*call.program)[id].head_size};
}

constexpr std::string_view kServedHeads = "heads of up to 256 numbers, in multiples of 8";
inline bool serves_head_size(int size) { return size % 8 == 0 && size <= kMaxHeadSize; }

}  // namespace lanefold::gpu
