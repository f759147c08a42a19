#pragma once

// Prefetching for a product that reads its weights once, in order.
//
// A core that asks for one stream gets well under what memory can give it: 15 GB/s on a Zen 3, against 22 for four
// streams that lie 16 KiB apart. So while it reads one window of addresses, it asks for the next in four such streams.

#include <cstdint>

#include "backends/cpu/team.h"

namespace lanefold {

constexpr uintptr_t kPrefetchStreams = 4;
constexpr uintptr_t kStreamsApart = 16 << 10;
constexpr uintptr_t kPrefetchWindow = kPrefetchStreams * kStreamsApart;
/// For so many bytes that are read, each stream moves on by a cache line.
constexpr uintptr_t kPrefetchChunk = kPrefetchStreams * kCacheLine;

/// Into L2. The address need not be valid.
inline void prefetch_stream(const void* reading, uintptr_t stream) {
  const auto address = reinterpret_cast<uintptr_t>(reading);
  const uintptr_t next_window = (address | (kPrefetchWindow - 1)) + 1;
  const uintptr_t wanted = next_window + address % kPrefetchWindow / kPrefetchStreams + stream * kStreamsApart;
  __builtin_prefetch(reinterpret_cast<const void*>(wanted), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Call this for each cache line that is read.
inline void prefetch_line_ahead(const void* reading) {
  prefetch_stream(reading, reinterpret_cast<uintptr_t>(reading) / kCacheLine % kPrefetchStreams);
}

/// Or call this for each chunk.
inline void prefetch_chunk_ahead(const void* reading) {
  for (uintptr_t stream = 0; stream < kPrefetchStreams; ++stream) prefetch_stream(reading, stream);
}

}  // namespace lanefold
