// Prefetching for a product that reads its weights once, in order.
//
// An older core that asks for one stream gets well under what memory can give it: 15 GB/s on a Zen 3, against 22 for
// four streams that lie 16 KiB apart. So while it reads one window of addresses, it asks for the next in four such
// streams. A Zen 4 reads one stream a tenth faster than four. Weights of a byte or more come another tenth faster
// there if only every second line is asked for; narrower codes come slower.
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
constexpr uintptr_t kLinePair = 2 * kCacheLine;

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

/// Asks for the first line of a pair, and leaves the second to the core's own prefetcher.
HWY_INLINE void prefetch_pair(uintptr_t reading) { prefetch_address((reading + kOneStreamAhead) & ~(kLinePair - 1)); }

/// Call this for each cache line of plain weights that is read.
HWY_INLINE void prefetch_line_ahead(const void* reading) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  kReadsOneStream ? prefetch_pair(address) : prefetch_stream(address, address / kCacheLine % kPrefetchStreams);
}

/// Call this for each chunk of codes that is read.
template <int kBits>
HWY_INLINE void prefetch_chunk_ahead(const void* reading) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  for (uintptr_t line = 0; line < kPrefetchStreams; ++line) {
    if constexpr (!kReadsOneStream) {
      prefetch_stream(address, line);
    } else if constexpr (kBits < 8) {
      prefetch_address(address + kOneStreamAhead + line * kCacheLine);
    } else if (line % 2 == 0) {
      prefetch_pair(address + line * kCacheLine);
    }
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
