// Prefetching for a product that reads its weights once, in order.
//
// An older core that asks for one stream gets well under what memory can give it: 15 GB/s on a Zen 3, against 22 for
// four streams that lie 16 KiB apart. So while it reads one window of addresses, it asks for the next in four such
// streams. A Zen 4 reads one stream a tenth faster than four, and another tenth faster if each line is asked for three
// times as the reading draws near, presumably because it drops a request that finds its queue full.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_PREFETCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_PREFETCH_INL_H
#undef LANEFOLD_CPU_PREFETCH_INL_H
#else
#define LANEFOLD_CPU_PREFETCH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/team.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

constexpr bool kReadsOneStream = HWY_TARGET == HWY_AVX3_ZEN4;
constexpr uintptr_t kOneStreamAhead[] = {8192, 5632, 3072};

constexpr uintptr_t kPrefetchStreams = 4;
constexpr uintptr_t kStreamsApart = 16 << 10;
constexpr uintptr_t kPrefetchWindow = kPrefetchStreams * kStreamsApart;
/// For so many bytes that are read, each stream moves on by a cache line.
constexpr uintptr_t kPrefetchChunk = kPrefetchStreams * kCacheLine;

/// Into L2. The address need not be valid.
HWY_INLINE void prefetch_address(uintptr_t wanted) {
  __builtin_prefetch(reinterpret_cast<const void*>(wanted), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

HWY_INLINE void prefetch_stream(uintptr_t reading, uintptr_t stream) {
  const uintptr_t next_window = (reading | (kPrefetchWindow - 1)) + 1;
  prefetch_address(next_window + reading % kPrefetchWindow / kPrefetchStreams + stream * kStreamsApart);
}

/// Call this for each cache line that is read.
HWY_INLINE void prefetch_line_ahead(const void* reading) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  if constexpr (kReadsOneStream) {
    for (const uintptr_t ahead : kOneStreamAhead) prefetch_address(address + ahead);
  } else {
    prefetch_stream(address, address / kCacheLine % kPrefetchStreams);
  }
}

/// The same for so many bytes that are read together.
HWY_INLINE void prefetch_ahead(const void* reading, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  if constexpr (kReadsOneStream) {
    HWY_UNROLL(3)
    for (const uintptr_t ahead : kOneStreamAhead) {
      HWY_UNROLL(16)
      for (size_t i = 0; i < bytes; i += kCacheLine) prefetch_address(address + ahead + i);
    }
  } else {
    for (size_t i = 0; i < bytes; i += kPrefetchChunk) {
      for (uintptr_t stream = 0; stream < kPrefetchStreams; ++stream) prefetch_stream(address + i, stream);
    }
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
