// Integer sums of 4-bit codes with nested scales, as in Q4_K, for AVX2, which multiplies bytes into 16 bits.
//
// Widening those sums is itself a product, so it can apply a run's integer scale for nothing. The block's scale and the
// offsets follow once, at the block's end.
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
      hn::Store(load_as<hwy::float16_t>(outer), kFloats, to[kBlockRuns].scales + output);
      const Floats of_offsets = load_as<hwy::float16_t>(outer + CodeBlock::kBlockOffsets);
      unrolled<kBlockRuns>([&](int run) HWY_ATTR {
        const int i = run * kPanelOutputs + output;
        const Ints scale = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<int8_t, FloatTag>(), scales + i));
        hn::Store(hn::BitCast(kFloats, hn::DupEven(hn::BitCast(kShorts, scale))), kFloats, to[run].scales + output);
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
      for_each_sum<kVectors, kTileRows>([&](int v, int r) HWY_ATTR {
        const auto scale = hn::BitCast(kShorts, hn::Load(kFloats, work.factors[run].scales + output + v * kLanes));
        const Ints scaled = hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, tile.sums[r][v]), scale);
        sums[r][v] = hn::MulAdd(hn::ConvertTo(kFloats, scaled), splat(x[r].scale), sums[r][v]);
      });
    }
    Tile<kTileRows, kVectors> tile;
    tile.for_each([&](int r, int v, Floats& total) HWY_ATTR {
      const Floats scale = hn::Load(kFloats, work.factors[kBlockRuns].scales + output + v * kLanes);
      total = hn::MulAdd(sums[r][v], scale, hn::Load(kFloats, work.total(row + r, output + v * kLanes)));
    });
    HWY_UNROLL(8)
    for (size_t run = 0; run < kBlockRuns; ++run) {
      tile.add([&](int r) HWY_ATTR { return work.x(run, row)[r].sums[IntegerRun::kWhole]; },
               [&](int v) HWY_ATTR { return hn::Load(kFloats, work.factors[run].offsets + output + v * kLanes); });
    }
    tile.store(work.total(row, output), kPanelOutputs);
  }

  /// A row less than would fit leaves registers for two of the sums of floats.
  static HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockWork& given_work, size_t rows) {
    static_assert(!kPrefersTiles || kLeastUnpackedRows >= (kMostTileRows - 2) * kMostTileRows);
    const BlockWork work = given_work;
    add_tiles<NestedSums, kMostTileRows - 1, kMostTileRows>(work, rows);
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
