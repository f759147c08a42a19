// A block of the products of zen3_tiles-inl.h.
//
// With many rows, one tile widens the weights for the rest. A strip's steps then stay in L1 while the tiles of a sweep
// pass, and the sweep stays in L2 while the strips take their turns.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_ZEN3_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_ZEN3_BLOCKS_INL_H
#undef LANEFOLD_CPU_ZEN3_BLOCKS_INL_H
#else
#define LANEFOLD_CPU_ZEN3_BLOCKS_INL_H
#endif

#include "backends/cpu/kernels/zen3_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE::zen3 {

/// With fewer, each tile widens for itself.
constexpr int kLeastSweptRows = 2 * kRows + 1;
static_assert(kLeastSweptRows > kFewRows);
/// Their inputs take a third of a 512 KiB L2, and a block's steps a quarter.
constexpr int kSweepTiles = 34;

/// Step::add for a whole tile. It is in assembly because it needs every register, which GCC does not manage. The last
/// row loads the next step's weights, so one step beyond the segment is read.
///
/// The core can only just dispatch this loop as fast as it multiplies. One more instruction, or another order, can cost
/// a tenth, and so the pointers too have fixed registers. The prefetch is of the next tile's inputs.
template <bool kPrefetches, class Sums>
HWY_INLINE void add_steps(const float* x, const Step* steps, size_t inputs, Sums& tile) {
  const float* const end = x + inputs * kRows;
  asm(R"(
    .macro load_weights step, i, j
      vmovaps 128*\step+32*\i(%[steps]), %%ymm1\i
      vmovaps 128*\step+32*\j(%[steps]), %%ymm1\j
    .endm
    .macro add_row step, r, plain, paired
      vbroadcastss 16*\r+8*\step(%[x]), %%ymm14
      vbroadcastss 16*\r+8*\step+4(%[x]), %%ymm15
      vfmadd231ps %%ymm10, %%ymm14, \plain
      vaddps %%ymm11, %%ymm14, %%ymm14
      vfmadd231ps %%ymm12, %%ymm15, \plain
      vaddps %%ymm13, %%ymm15, %%ymm15
      .if \r == 4;  load_weights (\step+1), 0, 1;  .endif
      vfmadd231ps %%ymm14, %%ymm15, \paired
      .if \r == 4;  load_weights (\step+1), 2, 3;  .endif
    .endm

    load_weights 0, 0, 1
    load_weights 0, 2, 3
    .p2align 6
  1:
    .if %c[prefetches];  prefetcht1 %c[tile_bytes](%[x]);  .endif
    add_row 0, 0, %1, %0
    add_row 0, 1, %3, %2
    add_row 0, 2, %5, %4
    add_row 0, 3, %7, %6
    add_row 0, 4, %9, %8
    add_row 1, 0, %0, %1
    add_row 1, 1, %2, %3
    add_row 1, 2, %4, %5
    add_row 1, 3, %6, %7
    add_row 1, 4, %8, %9
    add $256, %[steps]
    add $80, %[x]
    cmp %[end], %[x]
    jne 1b
    .purgem add_row
    .purgem load_weights)"
      : "+x"(tile.at(0, 0).raw), "+x"(tile.at(0, 1).raw), "+x"(tile.at(1, 0).raw), "+x"(tile.at(1, 1).raw),
        "+x"(tile.at(2, 0).raw), "+x"(tile.at(2, 1).raw), "+x"(tile.at(3, 0).raw), "+x"(tile.at(3, 1).raw),
        "+x"(tile.at(4, 0).raw), "+x"(tile.at(4, 1).raw), [x] "+&D"(x), [steps] "+&S"(steps)
      : [end] "r"(end), [prefetches] "i"(kPrefetches), [tile_bytes] "i"(kRows * kSegment * sizeof(float))
      : "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}

/// Some panels of one matrix, times some rows.
struct BlockWork {
  PanelShape shape;
  const std::byte* panels;
  int panel_count;
  const std::byte* next_panels;  // those that are likely to follow
  const float* x;
  size_t segment_stride;  // of `x`
  StripTotals totals;
  float* widened;
};

/// A template, so that only AVX2 compiles it.
template <int kTileRows = kRows>
class BlockMultiplier {
 public:
  static void multiply(const BlockWork& work) {
    for (int input = 0; input < work.shape.inputs; input += kSegment) BlockMultiplier(work, input).multiply_segment();
  }

 private:
  BlockMultiplier(const BlockWork& work, int input)
      : work_(work),
        input_(input),
        inputs_(std::min(kSegment, work.shape.inputs - input)),
        rows_(static_cast<int>(work.totals.rows)),
        x_(work.x + input / kSegment * work.segment_stride) {}

  /// The last tile, which may be short, is the one that widens.
  void multiply_segment() const {
    if (rows_ < kLeastSweptRows) {
      for (int r = 0; r < rows_; r += kRows) multiply_panels<false>(r);
      return;
    }
    const int tiles = (rows_ - 1) / kRows;
    multiply_panels<true>(tiles * kRows);
    for (int first = 0; first < tiles; first += kSweepTiles) {
      sweep<true>(0, first, tiles);
      for (int strip = 1; strip < work_.panel_count * kPanelStrips; ++strip) sweep<false>(strip, first, tiles);
    }
  }

  Step* steps_of(int strip) const { return reinterpret_cast<Step*>(work_.widened) + strip * kStripSteps; }

  /// For the tile that starts at row `r`.
  template <bool kKeepsSteps>
  void multiply_panels(int r) const {
    for (int output = 0; output < work_.panel_count * kPanelOutputs; output += kPanelOutputs) {
      const PanelWork panel{.x = x_ + r * kSegment,
                            .weights = work_.panels + work_.shape.offset(output, input_),
                            .balance = &work_.shape.balance_of(work_.panels, output),
                            .inputs = inputs_,
                            .totals = work_.totals.from(r, output),
                            .starts_totals = input_ == 0,
                            .steps = kKeepsSteps ? steps_of(output / kStripOutputs) : nullptr};
      kKernels<kKeepsSteps>[std::min(kRows, rows_ - r) - 1](panel);
    }
  }

  /// The strip's share of the weights that will be widened next.
  const std::byte* next_weights(int strip) const {
    const int output = strip / kPanelStrips * kPanelOutputs;
    const int within = strip % kPanelStrips * kSegment / kPanelStrips;
    return input_ + kSegment < work_.shape.inputs
               ? work_.panels + work_.shape.offset(output, input_ + kSegment + within)
               : work_.next_panels + work_.shape.offset(output, within);
  }

  /// A sweep's first strip finds the inputs in L3 or memory. The last tiles fetch the next weights, which the rows
  /// would push out of L2 if they came sooner.
  template <bool kFetchesInputs>
  HWY_NOINLINE HWY_FLATTEN void sweep(int strip, int first, int tiles) const {
    const int end = std::min(first + kSweepTiles, tiles);
    constexpr int kLines = kSegment / kPanelStrips;
    const int share = divide_up(kLines, std::min(tiles, kSweepTiles));
    const auto wanted = reinterpret_cast<uintptr_t>(next_weights(strip));
    const Step* const steps = steps_of(strip);
    const float* x = x_ + first * kRows * kSegment;
    StripTotals totals = work_.totals.from(first * kRows, strip * kStripOutputs);
    const size_t inputs = inputs_;
    const bool starts = input_ == 0;
    for (int line = kLines - (tiles - first) * share; first < end; ++first, line += share) {
      for (ptrdiff_t i = std::max(line, 0); i < line + share; ++i) prefetch_address(wanted + i * kCacheLine);
      unrolled<kRows>([&](int r) HWY_ATTR { hwy::Prefetch(totals.at(r, 0)); });
      Tile<kTileRows, 2> tile;
      add_steps<kFetchesInputs>(x, steps, inputs, tile);
      totals.add(tile, starts);
      x += kRows * kSegment;
      totals = totals.from(kRows, 0);
    }
  }

  const BlockWork& work_;
  int input_;
  int inputs_;
  int rows_;
  const float* x_;
};

}  // namespace lanefold::HWY_NAMESPACE::zen3
HWY_AFTER_NAMESPACE();

#endif
