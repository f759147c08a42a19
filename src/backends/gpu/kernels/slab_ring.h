#pragma once

// How the kernels for a few rows share out slabs among waves, and stream them.

#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {

constexpr int kRingStages = kCopiesOverlap ? 4 : 1;

/// Without a ring, it takes several blocks to keep enough loads in flight.
inline int blocks_at_once(const Site& site) { return site.device->units * (kCopiesOverlap ? 1 : 4); }

/// Shared memory of which a multiprocessor has not enough for two blocks. A dependent launch gives a block to whichever
/// has room first, and a kernel with two blocks on one takes half as long again.
inline size_t too_much_to_share(const Site& site) {
  return kCopiesOverlap ? site.device->shared_memory_bytes / 2 + 512 : 0;
}

struct Run {
  int first;
  int count;
};

/// Runs that follow each other from `first`. The first `longer` of them have one more than `count`.
struct Runs {
  int first = 0;
  int count = 0;
  int longer = 0;

  LANEFOLD_PORTABLE static Runs of(Run whole, int parts) {
    return {whole.first, whole.count / parts, whole.count % parts};
  }
  DEVICE Run at(int part) const {
    return {first + part * count + std::min(part, longer), count + (part < longer ? 1 : 0)};
  }
};

/// A wave's slabs, which follow each other in memory, on their way through its own shared memory.
template <int kMostBytes = kMaxSlabBytes>
class SlabRing {
 public:
  /// With `in_turn`, the first slabs can be used as they come. Otherwise the caller awaits them all, as one group.
  DEVICE SlabRing(std::byte* ring, const std::byte* first, int slabs, int slab_bytes, bool in_turn)
      : ring_(ring), to_(ring + lane_chunk()), from_(first + kRingStages * slab_bytes), left_(slabs - kRingStages) {
    std::byte* to = to_;
    const std::byte* from = first + lane_chunk();
    NO_UNROLL
    for (int stage = in_turn ? 1 : kRingStages; stage <= kRingStages; ++stage) {
      const std::byte* const end = ring + std::min(slabs, stage) * slab_bytes;
      NO_UNROLL
      for (; to < end; to += kWaveLanes * 16, from += kWaveLanes * 16) stream_async(to, from);
      if (in_turn) commit_copies();
    }
  }

  /// Asks the cache for `count` of the slabs that are not yet in the ring, one in every `stride`.
  DEVICE void look_ahead(int slab_bytes, int count, int stride) const {
    const int slab = lane_index() * stride;
    if (lane_index() < count && slab < left_) prefetch_bytes(from_ + slab * slab_bytes, slab_bytes);
  }

  DEVICE const std::byte* oldest() const {
    await_copies<kRingStages - 1>();
    sync_wave();
    return ring_ + place_;
  }

  /// The size is given anew since it may be a constant here.
  DEVICE void replace_oldest(int slab_bytes) {
    sync_wave();
    fetch_slab<true, kMostBytes>(to_, from_ + lane_chunk(), slab_bytes, left_-- > 0);
    commit_copies();
    from_ += slab_bytes;
    const int step = place_ == (kRingStages - 1) * slab_bytes ? -place_ : slab_bytes;
    place_ += step;
    to_ += step;
  }

 private:
  std::byte* ring_;
  std::byte* to_;  // this lane's; see stream_async() for why it is not worked out from place_
  const std::byte* from_;
  int left_;
  int place_ = 0;
};

}  // namespace lanefold::gpu
