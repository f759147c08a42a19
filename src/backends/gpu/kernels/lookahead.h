#pragma once

// What a quantised linear for a few rows asks the cache for, beyond its rings, while it waits behind a kernel that
// leaves the memory idle.
//
// It asks only once the rings are full, since many requests at once hold up the other kernel's few. Behind a kernel
// that keeps the memory busy, any more than the rings hold makes both slower.

#include "backends/gpu/kernels/slab_ring.h"

namespace lanefold::gpu {

class Lookahead {
 public:
  /// A second ringful for each wave, and if a gated linear comes `next`, the start of each of its strips.
  static Lookahead behind_attention(const Call& call, const FusedLinear* next) {
    Lookahead plan;
    plan.own_slabs_ = kRingStages;
    plan.behind_attention_ = true;
    if (next == nullptr || !given(next->up.weight)) return plan;
    const QuantizedArguments a = quantized_arguments_of(call, *next);
    for (const int matrix : {0, 1}) {
      const int bytes = a.bands[matrix].format.bytes;
      plan.next_[matrix] = {a.bands[matrix].first, a.slabs * bytes, std::min(a.slabs, kRingStages) * bytes};
    }
    plan.next_strips_ = std::min(a.linear.strips(), kMostNextStrips * call.device->units);
    return plan;
  }

  /// Slabs that lie apart, so that the memory stays busy while they are multiplied.
  static Lookahead behind_short_linear() {
    Lookahead plan;
    plan.own_slabs_ = kRingStages / 2;
    plan.own_stride_ = 2 * kRingStages;
    return plan;
  }

  /// For every wave, of which the first `waves` multiply. It comes just before await_inputs().
  DEVICE void run(const SlabRing<>& ring, int slab_bytes, int wave, int waves) const {
    if (own_slabs_ == 0) return;
    if (behind_attention_) let_next_start();
    commit_copies();
    await_copies<0>();
    ring.look_ahead(slab_bytes, own_slabs_, own_stride_);
    const int strip = (lane_index() * waves + wave) * blocks_x() + block_x();
    if (wave >= waves || strip >= next_strips_) return;
    const Strips& matrix = next_[strip % 2];
    prefetch_bytes(matrix.first + static_cast<size_t>(strip / 2) * matrix.bytes, matrix.wanted_bytes);
  }

 private:
  static constexpr int kMostNextStrips = 16;  // for one block to ask for

  struct Strips {
    const std::byte* first;
    int bytes;  // of each
    int wanted_bytes;
  };

  int own_slabs_ = 0;
  int own_stride_ = 1;
  bool behind_attention_ = false;
  int next_strips_ = 0;  // of both matrices in turn
  Strips next_[2] = {};
};

}  // namespace lanefold::gpu
