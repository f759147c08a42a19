// Integer sums of 4-bit codes with a quarter fewer products, for a Zen 4, whose adders are idle beside its multipliers.
//
// As in balances-inl.h, one product serves two inputs. The dots want one factor unsigned, hence the 128:
//   x0 w0 + x1 w1  =  (x0 + w1 + 128) (x1 + w0)  -  (x0 + 128) x1  -  (w1 + 128) w0
// The second term belongs to the row and the third to the output, so both are found once. Every step is exact, and the
// sums are those of ShortSums. Half of a run is paired: with more, the additions take as long as the products saved.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_PAIRED_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_PAIRED_SUMS_INL_H
#undef LANEFOLD_CPU_PAIRED_SUMS_INL_H
#else
#define LANEFOLD_CPU_PAIRED_SUMS_INL_H
#endif

#include "backends/cpu/kernels/code_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

template <bool kLowers>
struct PairedSums {
  using Format = Codes<4>;
  using Unpaired = ShortSums<Format, kRunInputs, kLowers>;
  static constexpr int kRows = 3;
  static constexpr int kPairs = kPairedInputs / 8;  // of quads, which lie so far apart
  static_assert(kTopPairedLevel + Format::kTopLevel == INT8_MAX);

  /// A run in registers, with 128 added to each w1.
  struct Held {
    HWY_INLINE explicit Held(StoredRun<Format> stored) {
      unrolled<kHeldVectors>([&](int v) HWY_ATTR {
        unrolled<kRunQuads>([&](int quad) HWY_ATTR { levels[v][quad] = stored(v, quad); });
        crossed[v] = hn::Zero(kInts);
        unrolled<kPairs>([&](int quad) HWY_ATTR {
          levels[v][quad + kPairs] += hn::Set(kBytes, 128);
          crossed[v] = zen4::add_quads(levels[v][quad + kPairs], levels[v][quad], crossed[v]);
        });
      });
    }

    Bytes levels[kHeldVectors][kRunQuads];
    Ints crossed[kHeldVectors];  // Σ (w1 + 128) w0
  };

  static HWY_INLINE void add_run(const BlockWork& work, size_t run, size_t row, size_t output, const Held& w) {
    const RunOfRows x = work.x(run, row);
    Ints sums[kRows][kHeldVectors];
    for_each_sum<kRows, kHeldVectors>([&](int r, int v) HWY_ATTR {
      Ints start = hn::Set(kInts, x[r].pairing);
      if constexpr (kLowers) start += work.lowering(x[r], IntegerRun::kWhole);
      sums[r][v] = start - w.crossed[v];
    });
    // Paired and plain quads take turns, which keeps both kinds of unit busy.
    unrolled<kPairs>([&](int quad) HWY_ATTR {
      for_each_sum<kHeldVectors, kRows>([&](int v, int r) HWY_ATTR {
        const Bytes first = every_lane(x[r].levels + 4 * quad) + w.levels[v][quad + kPairs];
        const Bytes second = every_lane(x[r].levels + 4 * (quad + kPairs)) + w.levels[v][quad];
        sums[r][v] = zen4::add_quads(first, second, sums[r][v]);
      });
      unrolled<kRunQuads / kPairs - 2>([&](int turn) HWY_ATTR {
        const int plain = (2 + turn) * kPairs + quad;
        for_each_sum<kRows, kHeldVectors>([&](int r, int v) HWY_ATTR {
          sums[r][v] = zen4::add_quads(w.levels[v][plain], x[r].levels + 4 * plain, sums[r][v]);
        });
      });
    });
    Unpaired::add_to_totals(work, run, 0, row, output, sums);
  }

  static HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockWork& given_work, size_t rows) {
    const BlockWork work = given_work;
    for (size_t run = 0; run < work.runs; ++run) {
      work.prefetch<Format::kBits>(run);
      for (size_t output = 0; output < kPanelOutputs; output += kHeldVectors * kLanes) {
        const Held held({work.codes, run, output});
        for (size_t row = 0; row < rows; row += kRows) add_run(work, run, row, output, held);
      }
    }
  }

  static constexpr auto multiply_row = Unpaired::multiply_row;
};

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
