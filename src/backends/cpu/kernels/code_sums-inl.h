// Integer sums over one block of one panel.
//
// For many rows the codes are unpacked once. A row by itself has the same arithmetic, on codes that are unpacked as
// they are used.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_SUMS_INL_H
#undef LANEFOLD_CPU_CODE_SUMS_INL_H
#else
#define LANEFOLD_CPU_CODE_SUMS_INL_H
#endif

#include "backends/cpu/kernels/code_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Sums kSpan inputs as integers: 16, or 32 for all larger groups. With kLowers, the sums start from the lift's part,
/// and the offsets are left out.
template <class CodeFormat, int kSpan, bool kLowers>
struct ShortSums {
  using Format = CodeFormat;
  static constexpr int kSpanQuads = kSpan / 4;
  /// Products that would fill Partials at once are widened as they come.
  static constexpr bool kWidensAtOnce = Format::kFittingQuads == 1;
  static constexpr int kPartQuads = kWidensAtOnce ? kSpanQuads : std::min(kSpanQuads, Format::kFittingQuads);
  static constexpr bool kTakesSteps = kPartQuads < kSpanQuads;  // and so needs a second set of sums
  static constexpr int kRows = kTakesSteps ? kRowsAtOnce - 1 : kRowsAtOnce;

  static constexpr int part_of(int span) { return kSpan == kRunInputs ? IntegerRun::kWhole : span; }

  template <int kTileRows, int kVectors, bool kZen4 = false>
  static HWY_INLINE void add_run(const BlockWork& work, size_t run, size_t row, size_t output, const auto& levels) {
    const RunOfRows x = work.x(run, row);
    HWY_UNROLL(2)
    for (int span = 0; span < kRunInputs / kSpan; ++span) {
      Ints sums[kTileRows][kVectors];
      HWY_UNROLL(8)
      for (int step = 0; step < kSpanQuads; step += kPartQuads) {
        PartialTile<kTileRows, kVectors, std::conditional_t<kWidensAtOnce, Ints, Partials>> tile;
        if constexpr (kLowers) {
          for_each_sum<kTileRows, kVectors>([&](int r, int v)
                                                HWY_ATTR { tile.sums[r][v] = work.lowering(x[r], part_of(span)); });
        }
        tile.template add<kPartQuads, kZen4>(levels, x, span * kSpanQuads + step);
        HWY_UNROLL(16)
        for (int i = 0; i < kTileRows * kVectors; ++i) {
          Ints& sum = sums[i % kTileRows][i / kTileRows];
          const Ints widened = widen_partials(tile.sums[i % kTileRows][i / kTileRows]);
          sum = kept_in_order(step == 0 ? widened : sum + widened);
        }
      }
      add_to_totals(work, run, span, row, output, sums);
    }
  }

  template <int kTileRows, int kVectors>
  static HWY_INLINE void add_to_totals(const BlockWork& work, size_t run, int span, size_t row, size_t output,
                                       const Ints (&sums)[kTileRows][kVectors]) {
    const RunOfRows x = work.x(run, row);
    const Factors& factors = work.factors_at(run * kRunInputs + span * kSpan);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const GroupTerm term(factors, output + v * kLanes);
      HWY_UNROLL(6)
      for (int r = 0; r < kTileRows; ++r) {
        float* const total = work.total(row + r, output + v * kLanes);
        if constexpr (kLowers) {
          term.add_to(total, sums[r][v], x[r].scale, hn::Load(kFloats, total));
        } else {
          term.add_to(total, sums[r][v], x[r].scale, x[r].sums[part_of(span)]);
        }
      }
    }
  }

  template <int kTileRows, int kVectors>
  static HWY_INLINE void add_tile(const BlockWork& work, size_t row, size_t output, const auto& levels_at) {
    for (size_t run = 0; run < work.runs; ++run) add_run<kTileRows, kVectors>(work, run, row, output, levels_at(run));
  }

  static void multiply_rows(const BlockWork& work, size_t rows) {
    if constexpr (kPrefersTiles) {
      if (work.rows >= kLeastUnpackedRows) {
        multiply_unpacked(work, rows - rows % kLeastTileRows);
        if (rows % kLeastTileRows != 0) multiply_row(work, rows - 1);
        return;
      }
    }
    work.tunes_for_zen4 ? multiply_held<kMayBeZen4>(work, rows) : multiply_held<false>(work, rows);
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_unpacked(const BlockWork& given_work, size_t rows) {
    constexpr int kFullRows = kTakesSteps ? kLeastTileRows : kWidensAtOnce ? kRowsAtOnce : kMostTileRows;
    const BlockWork work = given_work;
    HWY_ASSUME(work.rows >= kLeastUnpackedRows);
    add_unpacked_tiles<ShortSums, kFullRows>(work, rows);
  }

  /// A run stays in registers, and the rows stream past it.
  template <bool kZen4>
  static HWY_NOINLINE HWY_FLATTEN void multiply_held(const BlockWork& given_work, size_t rows) {
    const BlockWork work = given_work;  // which no store can then be thought to change
    HWY_ASSUME(!kPrefersTiles || work.rows < kLeastUnpackedRows);
    for (size_t run = 0; run < work.runs; ++run) {
      work.prefetch<Format::kBits>(run);
      for (size_t output = 0; output < kPanelOutputs; output += kHeldVectors * kLanes) {
        const HeldRun held(StoredRun<Format>{work.codes, run, output});
        for (size_t row = 0; row < rows; row += kRows)
          add_run<kRows, kHeldVectors, kZen4>(work, run, row, output, held);
      }
    }
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_row(const BlockWork& given_work, size_t row) {
    const BlockWork work = given_work;
    for (size_t run = 0; run < work.runs; ++run) {
      if (row == 0) work.prefetch<Format::kBits>(run);
      for (size_t output = 0; output < kPanelOutputs; output += kVectorsAtOnce * kLanes) {
        add_run<1, kVectorsAtOnce>(work, run, row, output, StoredRun<Format>{work.codes, run, output});
      }
    }
  }
};

/// For 2-bit codes in large groups, whose products Partials hold for a whole stretch.
struct LongSums {
  using Format = Codes<2>;
  static constexpr int kRows = kLeastTileRows;
  static_assert(kStretchRuns * kRunQuads * Format::kTopLevel * Format::kTopPair <= INT16_MAX);

  template <int kTileRows, int kVectors>
  static HWY_INLINE void add_tile(const BlockWork& work, size_t row, size_t output, const auto& levels_at) {
    for (size_t first = 0; first < work.runs; first += kStretchRuns) {
      const size_t end = std::min<size_t>(first + kStretchRuns, work.runs);
      PartialTile<kTileRows, kVectors> tile;
      for (size_t run = first; run < end; ++run) tile.template add<kRunQuads>(levels_at(run), work.x(run, row), 0);
      for_each_sum<kVectors, kTileRows>(
          [&](int v, int r) HWY_ATTR { end_stretch(work, end - 1, row + r, output + v * kLanes, tile.sums[r][v]); });
    }
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockWork& given_work, size_t rows) {
    const BlockWork work = given_work;
    add_tiles<LongSums, kMostTileRows>(work, rows);
  }

  /// Odd quads are multiplied where they lie in their bytes, four times too large, which saves most of the shifts.
  static HWY_NOINLINE HWY_FLATTEN void multiply_row(const BlockWork& given_work, size_t row) {
    const BlockWork work = given_work;
    for (size_t output = 0; output < kPanelOutputs; output += kVectorsAtOnce * kLanes) {
      for (size_t first = 0; first < work.runs; first += kStretchRuns) {
        const size_t end = std::min<size_t>(first + kStretchRuns, work.runs);
        Partials partials[kVectorsAtOnce];
        unrolled<kVectorsAtOnce>([&](int v) HWY_ATTR { partials[v] = no_partials(); });
        for (size_t run = first; run < end; ++run) {
          if (row == 0) work.prefetch<Format::kBits>(run);
          const int8_t* x = work.x(run, row)[0].levels;
          Partials odd[kVectorsAtOnce];
          for_each_sum<kVectorsAtOnce, kRunQuads / 2>([&](int v, int pair) HWY_ATTR {
            const size_t place = output + v * kLanes;
            partials[v] = add_quad(partials[v], Format::levels(work.codes, run, place, 2 * pair), x + 8 * pair);
            odd[v] = add_quad(pair == 0 ? no_partials() : odd[v],
                              Format::levels<2>(work.codes, run, place, 2 * pair + 1), x + 8 * pair + 4);
          });
          unrolled<kVectorsAtOnce>([&](int v) HWY_ATTR { partials[v] += hn::ShiftRight<2>(odd[v]); });
        }
        unrolled<kVectorsAtOnce>([&](int v)
                                     HWY_ATTR { end_stretch(work, end - 1, row, output + v * kLanes, partials[v]); });
      }
    }
  }

  static HWY_INLINE void end_stretch(const BlockWork& work, size_t run, size_t row, size_t output, Partials partials) {
    const IntegerRun& x = work.x(run, row)[0];
    GroupTerm(work.factors_at(run * kRunInputs), output)
        .add_to(work.total(row, output), widen_partials(partials), x.scale, x.sums[IntegerRun::kWhole]);
  }
};

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
