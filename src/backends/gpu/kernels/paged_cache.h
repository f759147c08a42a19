#pragma once

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// Heads beyond the usual size have kernels of their own. Only Gemma has such heads, and it runs in bf16.
constexpr int kUsualHeadSize = 256;
constexpr int kMaxHeadSize = 512;

/// One layer's cache. A page is [keys, values][head][token][head size], so that a head's tokens are one run of memory.
struct PagedCache {
  enum Half { keys, values };

  uint16_t* numbers;
  int heads;
  int head_size;
  bool windowed;

  /// Counts rows of head_size numbers.
  DEVICE uint32_t key_row(int head, int slot) const {
    const auto place = static_cast<unsigned>(slot);
    return (place / kPageTokens * 2 * heads + head) * kPageTokens + place % kPageTokens;
  }
  DEVICE uint16_t* in_row(Half half, uint32_t key_row) const {
    return numbers + numbers_in(key_row + half * heads * kPageTokens);
  }
  DEVICE size_t numbers_in(uint32_t rows) const { return size_t{rows} * static_cast<uint32_t>(head_size); }
  DEVICE uint16_t* at(Half half, int head, int slot) const { return in_row(half, key_row(head, slot)); }
};

inline PagedCache paged_cache(const Call& call, CacheId id) {
  return {call.address<uint16_t>(id), (*call.program)[id].heads, (*call.program)[id].head_size,
          (*call.program)[id].windowed()};
}

constexpr std::string_view kServedHeads = "heads of up to 256 numbers (512 in bf16), in multiples of 8";
inline bool serves_head_size(const Site& site, int size) {
  return size % 8 == 0 && size <= (is_bf16(site) ? kMaxHeadSize : kUsualHeadSize);
}

}  // namespace lanefold::gpu
