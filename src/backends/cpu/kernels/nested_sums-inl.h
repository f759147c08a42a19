// Integer sums of 4-bit codes with nested scales, as in Q4_K, for AVX2, which multiplies bytes into 16 bits.
//
// Widening those sums is itself a product, so it can apply a run's integer scale for nothing. The block's scale follows
// once, at the block's end, and so the offsets are divided by it.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_NESTED_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_NESTED_SUMS_INL_H
#undef LANEFOLD_CPU_NESTED_SUMS_INL_H
#else
#define LANEFOLD_CPU_NESTED_SUMS_INL_H
#endif

#include "backends/cpu/kernels/code_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

struct NestedSums {
  using Format = Codes<4>;
  static constexpr int kRows = kLeastTileRows;

  static constexpr bool serves(const Scheme& scheme) {
    return kPrefersTiles && !kDotsQuads && scheme == Scheme{.offsets = true, .nested = true};
  }

  /// A run's `scales` hold its integer twice, in 16 bits each. The block's scales follow the last run's.
  static HWY_NOINLINE void widen_factors(const Scheme& /*scheme*/, const std::byte* /*panel*/, const CodeBlock& block,
                                         const std::byte* start, Factors* to) {
    const auto* const scales = reinterpret_cast<const int8_t*>(start + block.scales);
    const std::byte* const offsets = start + block.offsets;
    for (int output = 0; output < kPanelOutputs; output += kLanes) {
      const std::byte* outer = start + output * sizeof(uint16_t);
      // Where the block's scale is zero, the runs' are made so instead.
      const auto is_zero = load_as<hwy::float16_t>(outer) == splat(0);
      const Floats of_block = hn::IfThenElse(is_zero, splat(1), load_as<hwy::float16_t>(outer));
      hn::Store(of_block, kFloats, to[kBlockRuns].scales + output);
      const Floats of_offsets = load_as<hwy::float16_t>(outer + CodeBlock::kBlockOffsets) / of_block;
      unrolled<kBlockRuns>([&](int run) HWY_ATTR {
        const int i = run * kPanelOutputs + output;
        const Ints scale = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), scales + i));
        const Floats twice = hn::BitCast(kFloats, hn::DupEven(hn::BitCast(kShorts, scale)));
        hn::Store(hn::IfThenZeroElse(is_zero, twice), kFloats, to[run].scales + output);
        hn::Store(of_offsets * load_entries<int8_t>(offsets + i), kFloats, to[run].offsets + output);
      });
    }
  }

  template <int kTileRows, int kVectors>
  static HWY_INLINE void add_tile(const BlockWork& work, size_t row, size_t output, const auto& levels_at) {
    Floats sums[kTileRows][kVectors];
    for_each_sum<kTileRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = splat(0); });
    HWY_UNROLL(1)
    for (size_t run = 0; run < kBlockRuns; ++run) {
      const RunOfRows x = work.x(run, row);
      PartialTile<kTileRows, kVectors> tile;
      tile.template add<kRunQuads>(levels_at(run), x, 0);
      Ints scaled[kTileRows][kVectors];
      for_each_sum<kVectors, kTileRows>([&](int v, int r) HWY_ATTR {
        const auto scale = hn::BitCast(kShorts, hn::Load(kFloats, work.factors[run].scales + output + v * kLanes));
        scaled[r][v] = kept_in_order(hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, tile.sums[r][v]), scale));
      });
      for_each_sum<kVectors, kTileRows>([&](int v, int r) HWY_ATTR {
        const Floats offset = hn::Load(kFloats, work.factors[run].offsets + output + v * kLanes);
        sums[r][v] = hn::MulAdd(offset, splat(x[r].sums[IntegerRun::kWhole]), sums[r][v]);
        sums[r][v] = hn::MulAdd(hn::ConvertTo(kFloats, scaled[r][v]), splat(x[r].scale), sums[r][v]);
      });
    }
    for_each_sum<kTileRows, kVectors>([&](int r, int v) HWY_ATTR {
      const Floats scale = hn::Load(kFloats, work.factors[kBlockRuns].scales + output + v * kLanes);
      float* const total = work.total(row + r, output + v * kLanes);
      hn::Store(hn::MulAdd(sums[r][v], scale, hn::Load(kFloats, total)), kFloats, total);
    });
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockWork& given_work, size_t rows) {
    const BlockWork work = given_work;
    add_tiles<NestedSums, kRowsAtOnce>(work, rows);
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_row(const BlockWork& given_work, size_t row) {
    const BlockWork work = given_work;
    for (size_t output = 0; output < kPanelOutputs; output += kVectorsAtOnce * kLanes)
      add_stored_tile<NestedSums, 1, kVectorsAtOnce>(work, row, output);
  }
};

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
