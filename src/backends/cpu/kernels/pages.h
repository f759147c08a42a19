#pragma once

#include "backends/cpu/call.h"

namespace lanefold {

/// One KV head of a cache. A page holds, head after head, the values as [token][dimension] and then the keys as
/// [dimension][token], so that in both products a SIMD lane is one output. Since keys follow, a whole vector may be
/// loaded from anywhere in the values.
class HeadPages {
 public:
  HeadPages(const CpuCall& call, CacheId id, int head)
      : half_(kPageTokens * (*call.program)[id].head_size),
        page_stride_(2 * half_ * (*call.program)[id].heads),
        first_(call.address<uint16_t>(id) + 2 * half_ * head) {}

  uint16_t* values(int page) const { return first_ + page * page_stride_; }
  uint16_t* keys(int page) const { return values(page) + half_; }

 private:
  size_t half_;
  size_t page_stride_;
  uint16_t* first_;
};

}  // namespace lanefold
