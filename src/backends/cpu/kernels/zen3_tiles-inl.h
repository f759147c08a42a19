// Paired products on a Zen 3 (see balances-inl.h), which has only 16 registers.
//
// A tile is two vectors wide, and takes two inputs a step. One vector multiplies them plainly. The other then pairs
// them, by adding its weights to the inputs in their registers. In the next step the vectors change places.
//
// A tile's inputs are interleaved, as [period][row][kPairPeriod], which makes them one stream for the core's
// prefetcher. So are the totals of a strip, which is a column of tiles.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_ZEN3_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_ZEN3_TILES_INL_H
#undef LANEFOLD_CPU_ZEN3_TILES_INL_H
#else
#define LANEFOLD_CPU_ZEN3_TILES_INL_H
#endif

#include "backends/cpu/kernels/balances-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

constexpr bool kMayBeZen3 = HWY_TARGET == HWY_AVX2;

namespace zen3 {

/// Their sums leave four registers for a step's weights, and two for its inputs.
constexpr int kRows = 5;
constexpr int kStripOutputs = 2 * kLanes;
constexpr int kPanelStrips = kPanelOutputs / kStripOutputs;
constexpr int kStripSteps = kSegment / 2;
static_assert(LinearScratch::kBlockRows % kRows == 0);

/// Writes a segment of row `r` of `rows`, whose room starts at `first`.
inline void interleave(const float* x, size_t inputs, int r, int rows, float* first) {
  const int tile = r - r % kRows;
  const size_t width = std::min(kRows, rows - tile);
  float* to = first + tile * kSegment + (r - tile) * kPairPeriod;
  for (size_t i = 0; i < inputs; i += kPairPeriod) std::memcpy(to + i * width, x + i, kPairPeriod * sizeof(float));
}

/// A block's totals, as [strip][row][kStripOutputs].
struct StripTotals {
  HWY_INLINE float* at(size_t r, size_t output) const {
    const size_t within = output % kStripOutputs;
    return first + (output - within) * rows + r * kStripOutputs + within;
  }
  HWY_INLINE StripTotals from(size_t r, size_t output) const { return {at(r, output), rows}; }

  HWY_INLINE void add(auto& tile, bool starts) const {
    if (!starts)
      tile.for_each([&](int r, int v, Floats& sum) HWY_ATTR { sum += hn::Load(kFloats, at(r, v * kLanes)); });
    tile.for_each([&](int r, int v, Floats& sum) HWY_ATTR { hn::Store(sum, kFloats, at(r, v * kLanes)); });
  }

  float* first;
  size_t rows;
};

/// A step's weights, in the order of their use.
struct Step {
  /// `v` is the vector of the panel that pairs the two inputs from `input`.
  HWY_INLINE Step(const std::byte* weights, const PanelBalance& balance, int input, int v)
      : plain0(balanced_weights<hwy::float16_t>(weights, balance, input, v ^ 1)),
        paired1(balanced_weights<hwy::float16_t>(weights, balance, input + 1, v)),
        plain1(balanced_weights<hwy::float16_t>(weights, balance, input + 1, v ^ 1)),
        paired0(balanced_weights<hwy::float16_t>(weights, balance, input, v)) {}

  HWY_INLINE void add(const float* x, Floats& plain, Floats& paired) const {
    plain = hn::MulAdd(splat(x[1]), plain1, hn::MulAdd(splat(x[0]), plain0, plain));
    paired = hn::MulAdd(splat(x[0]) + paired1, splat(x[1]) + paired0, paired);
  }

  Floats plain0, paired1, plain1, paired0;
};

/// One segment of one panel, for one tile's rows.
struct PanelWork {
  const float* x;
  const std::byte* weights;
  const PanelBalance* balance;
  int inputs;
  StripTotals totals;
  bool starts_totals;
  Step* steps;  // [strip][kStripSteps]
};

/// Widens the weights as it uses them. It either keeps their steps for other tiles, or is paced by memory.
template <int kTileRows, bool kKeepsSteps>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const PanelWork& given_work) {
  constexpr int kVectors = kTileRows <= 2 ? 4 : 2;
  const PanelWork work = given_work;
  for (int first = 0; first < kPanelOutputs / kLanes; first += kVectors) {
    Tile<kTileRows, kVectors> tile;
    for (int period = 0; period < work.inputs; period += kPairPeriod) {
      if (!kKeepsSteps && first == 0) prefetch_ahead(work.weights + period * kCacheLine, kPairPeriod * kCacheLine);
      unrolled<kVectors>([&](int v) HWY_ATTR {
        const Step step(work.weights, *work.balance, period + v % 2 * 2, first + v);
        if constexpr (kKeepsSteps) work.steps[(first + v) / 2 * kStripSteps + period / 2 + v % 2] = step;
        const float* x = work.x + period * kTileRows + v % 2 * 2;
        unrolled<kTileRows>([&](int r) HWY_ATTR { step.add(x + r * kPairPeriod, tile.at(r, v ^ 1), tile.at(r, v)); });
      });
    }
    work.totals.from(0, first * kLanes).add(tile, work.starts_totals);
  }
}

/// By the number of rows, less one.
template <bool kKeepsSteps>
constexpr auto kKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex + 1, kKeepsSteps>...};
}(std::make_integer_sequence<int, kRows>());

}  // namespace zen3

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
