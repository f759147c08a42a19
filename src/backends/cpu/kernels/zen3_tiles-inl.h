// Paired products on a Zen 3 (see balances-inl.h), which has only 16 registers.
//
// A tile is two vectors wide, and takes two inputs a step. One vector multiplies them plainly. The other then pairs
// them, by adding its weights to the inputs in their registers. In the next step the vectors change places.
//
// The rows of a tile are interleaved, as [step][row][2], which makes them one stream for the core's prefetcher.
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
/// Fewer tiles do not repay widen_strip.
constexpr int kLeastWidenedTiles = 2;
static_assert(LinearScratch::kBlockRows % kRows == 0 && kLeastWidenedTiles * kRows > kFewRows);

/// Writes a segment of row `r` of `rows`, whose room starts at `first`.
inline void interleave(const float* x, int inputs, int r, int rows, float* first) {
  const int tile = r - r % kRows;
  const size_t width = std::min(kRows, rows - tile);
  float* to = first + tile * kSegment + 2 * (r - tile);
  for (int input = 0; input < inputs; input += 2) std::copy_n(x + input, 2, to + input * width);
}

/// A step's weights, in the order of their use.
struct Step {
  /// `v` is the vector of the panel that pairs the two inputs from `input`.
  HWY_INLINE Step(const TileWork& work, int input, int v)
      : plain0(balanced_weights<hwy::float16_t>(work.weights, *work.balance, input, v ^ 1)),
        paired1(balanced_weights<hwy::float16_t>(work.weights, *work.balance, input + 1, v)),
        plain1(balanced_weights<hwy::float16_t>(work.weights, *work.balance, input + 1, v ^ 1)),
        paired0(balanced_weights<hwy::float16_t>(work.weights, *work.balance, input, v)) {}

  HWY_INLINE void add(const float* x, Floats& plain, Floats& paired) const {
    plain = hn::MulAdd(splat(x[1]), plain1, hn::MulAdd(splat(x[0]), plain0, plain));
    paired = hn::MulAdd(splat(x[0]) + paired1, splat(x[1]) + paired0, paired);
  }

  Floats plain0, paired1, plain1, paired0;
};

/// For a few rows, whose weights are widened as they are used.
template <int kTileRows>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const TileWork& given_work) {
  constexpr int kVectors = kTileRows <= 2 ? 4 : 2;
  const TileWork work = given_work;
  for (int first = 0; first < kPanelOutputs / kLanes; first += kVectors) {
    Tile<kTileRows, kVectors> tile;
    for (int period = 0; period < work.inputs; period += kPairPeriod) {
      if (first == 0) prefetch_ahead(work.weights + period * kCacheLine, kPairPeriod * kCacheLine);
      unrolled<kVectors>([&](int v) HWY_ATTR {
        const int input = period + v % 2 * 2;
        const Step step(work, input, first + v);
        unrolled<kTileRows>(
            [&](int r) HWY_ATTR { step.add(work.x + input * kTileRows + 2 * r, tile.at(r, v ^ 1), tile.at(r, v)); });
      });
    }
    work.add_to_totals(tile, first * kLanes);
  }
}

constexpr auto kKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex + 1>...};
}(std::make_integer_sequence<int, kRows>());

/// Writes the steps of the strip that starts at a panel's `output`.
HWY_INLINE void widen_strip(const TileWork work, int output, Step* to) {
  for (int period = 0; period < work.inputs; period += kPairPeriod)
    unrolled<2>([&](int v) HWY_ATTR { *to++ = Step(work, period + 2 * v, output / kLanes + v); });
}

/// Step::add for a whole tile. It is in assembly because it needs every register, which GCC does not manage. The last
/// row loads the next step's weights, so one step beyond the segment is read.
template <class Sums>
HWY_INLINE void add_steps(const float* x, const Step* steps, int inputs, Sums& tile) {
  const float* const end = x + inputs * kRows;
  asm(R"(
    .macro load_weight i, step
      .ifnb \step
        vmovaps 128*\step+32*\i(%[steps]), %%ymm1\i
      .endif
    .endm
    .macro add_row step, r, plain, paired, next
      vbroadcastss 40*\step+8*\r(%[x]), %%ymm14
      vbroadcastss 40*\step+8*\r+4(%[x]), %%ymm15
      vfmadd231ps %%ymm10, %%ymm14, \plain;  load_weight 0, \next
      vaddps %%ymm11, %%ymm14, %%ymm14;      load_weight 1, \next
      vfmadd231ps %%ymm12, %%ymm15, \plain;  load_weight 2, \next
      vaddps %%ymm13, %%ymm15, %%ymm15;      load_weight 3, \next
      vfmadd231ps %%ymm14, %%ymm15, \paired
    .endm

    load_weight 0, 0;  load_weight 1, 0;  load_weight 2, 0;  load_weight 3, 0
    .p2align 6
  1:
    add_row 0, 0, %1, %0
    add_row 0, 1, %3, %2
    add_row 0, 2, %5, %4
    add_row 0, 3, %7, %6
    add_row 0, 4, %9, %8, 1
    add_row 1, 0, %0, %1
    add_row 1, 1, %2, %3
    add_row 1, 2, %4, %5
    add_row 1, 3, %6, %7
    add_row 1, 4, %8, %9, 2
    add $256, %[steps]
    add $80, %[x]
    cmp %[end], %[x]
    jne 1b
    .purgem add_row
    .purgem load_weight)"
      : "+x"(tile.at(0, 0).raw), "+x"(tile.at(0, 1).raw), "+x"(tile.at(1, 0).raw), "+x"(tile.at(1, 1).raw),
        "+x"(tile.at(2, 0).raw), "+x"(tile.at(2, 1).raw), "+x"(tile.at(3, 0).raw), "+x"(tile.at(3, 1).raw),
        "+x"(tile.at(4, 0).raw), "+x"(tile.at(4, 1).raw), [x] "+&r"(x), [steps] "+&r"(steps)
      : [end] "r"(end)
      : "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}

/// A strip's weights stay in L1 across the tiles. The last tiles fetch the weights that are wanted next, which the rows
/// would push out of L2 if they came sooner.
template <int kTileRows>
HWY_NOINLINE HWY_FLATTEN void multiply_strip(TileWork work, int output, int tiles, Step* steps) {
  constexpr size_t kStripBytes = kSegment * kStripOutputs * sizeof(uint16_t);
  const int fetching_tiles = std::min(tiles, 16);
  const size_t share = round_up(divide_up<size_t>(kStripBytes, fetching_tiles), kCacheLine);
  auto wanted = reinterpret_cast<uintptr_t>(work.wanted_next + output / kStripOutputs * kStripBytes);
  widen_strip(work, output, steps);
  for (; tiles > 0; --tiles, work.x += kRows * kSegment, work.totals += kRows * kBlockOutputs) {
    for (const uintptr_t end = wanted + share; tiles <= fetching_tiles && wanted < end; wanted += kCacheLine)
      prefetch_address(wanted);
    unrolled<kRows>([&](int r) HWY_ATTR { hwy::Prefetch(work.totals + r * kBlockOutputs + output); });
    Tile<kTileRows, 2> tile;
    add_steps(work.x, steps, work.inputs, tile);
    work.add_to_totals(tile, output);
  }
}

/// One segment of one panel, for any number of rows. A template, so that only AVX2 compiles it.
template <int kTileRows = kRows>
void multiply_panel(TileWork work, int rows, float* widened) {
  const int widened_tiles = rows / kRows >= kLeastWidenedTiles ? rows / kRows : 0;
  for (int output = 0; widened_tiles > 0 && output < kPanelOutputs; output += kStripOutputs)
    multiply_strip<kTileRows>(work, output, widened_tiles, reinterpret_cast<Step*>(widened));
  for (int r = widened_tiles * kRows; r < rows; r += kRows) {
    TileWork rest = work;
    rest.x += r * kSegment;
    rest.totals += r * kBlockOutputs;
    kKernels[std::min(kRows, rows - r) - 1](rest);
  }
}

}  // namespace zen3

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
