// Prefetching for a product that reads its weights once, in order.
//
// An older core that asks for one stream gets well under what memory can give it: 15 GB/s on a Zen 3, against 22 for
// four streams that lie 16 KiB apart. So while it reads one window of addresses, it asks for the next in four such
// streams. A Zen 4 reads one stream a tenth faster than four.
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
constexpr uintptr_t kOneStreamAhead = 8 << 10;

constexpr uintptr_t kPrefetchStreams = 4;
constexpr uintptr_t kStreamsApart = 16 << 10;
constexpr uintptr_t kPrefetchWindow = kPrefetchStreams * kStreamsApart;
/// For so many bytes that are read, each stream moves on by a cache line.
constexpr uintptr_t kPrefetchChunk = kPrefetchStreams * kCacheLine;

/// Into L2. The address need not be valid.
HWY_INLINE void prefetch_stream(const void* reading, uintptr_t stream) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  const uintptr_t next_window = (address | (kPrefetchWindow - 1)) + 1;
  const uintptr_t wanted = kReadsOneStream
                               ? address + kOneStreamAhead + stream * kCacheLine
                               : next_window + address % kPrefetchWindow / kPrefetchStreams + stream * kStreamsApart;
  __builtin_prefetch(reinterpret_cast<const void*>(wanted), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Call this for each cache line that is read.
HWY_INLINE void prefetch_line_ahead(const void* reading) {
  prefetch_stream(reading, kReadsOneStream ? 0 : reinterpret_cast<uintptr_t>(reading) / kCacheLine % kPrefetchStreams);
}

/// Or call this for each chunk.
HWY_INLINE void prefetch_chunk_ahead(const void* reading) {
  for (uintptr_t stream = 0; stream < kPrefetchStreams; ++stream) prefetch_stream(reading, stream);
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
