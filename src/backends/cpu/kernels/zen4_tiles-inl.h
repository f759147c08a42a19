// Paired products on a Zen 4 (see balances-inl.h). Of every three inputs of a segment, the first two are paired.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_ZEN4_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_ZEN4_TILES_INL_H
#undef LANEFOLD_CPU_ZEN4_TILES_INL_H
#else
#define LANEFOLD_CPU_ZEN4_TILES_INL_H
#endif

#include "backends/cpu/kernels/balances-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

namespace zen4 {

/// Fewer rows do not repay widen_segment.
constexpr int kLeastWidenedRows = 36;

/// Widening takes the multipliers' time, so for several tiles of rows it is done once.
inline void widen_segment(const std::byte* weights, const PanelBalance& balance, int inputs, float* to) {
  for (int input = 0; input < inputs; ++input) {
    for (int v = 0; v < kPanelOutputs / kLanes; ++v) {
      hn::Store(balanced_weights<hwy::float16_t>(weights, balance, input, v), kFloats,
                to + input * kPanelOutputs + v * kLanes);
    }
  }
}

template <class Stored, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_paired_tile(const TileWork& given_work) {
  constexpr int kVectors = kPanelOutputs / kLanes;
  const TileWork work = given_work;
  const auto w = [&](int input, int v)
                     HWY_ATTR { return balanced_weights<Stored>(work.weights, *work.balance, input, v); };
  Tile<kRows, kVectors> tile;
  for_each_pair(work.inputs, 0, [&](int input) HWY_ATTR {
    unrolled<3>([&](int i) HWY_ATTR { work.prefetch<kRows>((input + i) * kCacheLine); });
    unrolled<kVectors>([&](int v) HWY_ATTR {
      const Floats weights[]{w(input, v), w(input + 1, v), w(input + 2, v)};
      unrolled<kRows>([&](int r) HWY_ATTR {
        const float* x = work.x + r * kSegmentStride + input;
        Floats& sum = tile.at(r, v);
        sum = multiply_add(add(weights[1], x[0]), add(weights[0], x[1]), multiply_add(weights[2], x[2], sum));
      });
    });
  });
  for (int input = work.inputs - work.inputs % kPairPeriod; input < work.inputs; ++input) {
    tile.for_each([&](int r, int v, Floats& sum)
                      HWY_ATTR { sum = multiply_add(w(input, v), work.x[r * kSegmentStride + input], sum); });
  }
  work.add_to_totals(tile, 0);
}

template <class Stored>
constexpr TileKernels kPairedKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return TileKernels{multiply_paired_tile<Stored, kIndex + 1>...};
}(std::make_integer_sequence<int, kTileRows>());

}  // namespace zen4

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
