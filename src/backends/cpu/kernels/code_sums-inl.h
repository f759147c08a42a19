// Integer sums over one block of one panel.
//
// A run of the panel is unpacked into registers once, and the rows stream past it a few at a time. A row by itself has
// the same arithmetic, on codes that are unpacked as they are used. Either way about four sums are under way at once,
// which hides their latency.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_SUMS_INL_H
#undef LANEFOLD_CPU_CODE_SUMS_INL_H
#else
#define LANEFOLD_CPU_CODE_SUMS_INL_H
#endif

#include "backends/cpu/kernels/code_dots-inl.h"
#include "backends/cpu/kernels/prefetch-inl.h"
#include "backends/cpu/kernels/zen4-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// How many vectors of outputs have a run in registers, which takes half of them.
constexpr int kHeldVectors = HWY_REGISTERS / 2 / kRunQuads;

constexpr int kRowsAtOnce = 4;
constexpr int kVectorsAtOnce = std::min(kPanelOutputs / kLanes, 4);

/// One block of one panel, for some rows.
struct BlockWork {
  const std::byte* codes;
  size_t runs;
  const Factors* factors;
  int group_shift;          // from an input of the block to its group
  int lift_shift;           // the logarithm of the lift, if that is whole
  const std::byte* inputs;  // [run][row], in the scheme's form
  size_t rows;
  float* totals;  // [row][kPanelOutputs]
  bool tunes_for_zen4;

  HWY_INLINE const Factors& factors_at(size_t input) const { return factors[input >> group_shift]; }
  HWY_INLINE float* total(size_t row, size_t output) const { return totals + row * kPanelOutputs + output; }

  template <class Run = IntegerRun>
  HWY_INLINE const Run* x(size_t run, size_t row) const {
    return reinterpret_cast<const Run*>(inputs) + run * rows + row;
  }

  /// The lift's part of a sum.
  HWY_INLINE Ints lowering(const IntegerRun& x, int part) const {
    return hn::Set(kInts, x.lowerings[part]) << hn::Set(kInts, lift_shift);
  }

  template <int kBits>
  HWY_INLINE void prefetch(size_t run) const {
    prefetch_ahead(codes + run * kBits * kLineBytes, kBits * kLineBytes);
  }
};

/// A group's factors for one vector of outputs.
struct GroupTerm {
  HWY_INLINE GroupTerm(const Factors& factors, size_t output)
      : scale(hn::Load(kFloats, factors.scales + output)), offset(hn::Load(kFloats, factors.offsets + output)) {}

  HWY_INLINE void add_to(float* total, Ints products, float x_scale, float x_sum) const {
    add_to(total, products, x_scale, hn::MulAdd(offset, splat(x_sum), hn::Load(kFloats, total)));
  }

  HWY_INLINE void add_to(float* total, Ints products, float x_scale, Floats before) const {
    hn::Store(hn::MulAdd(hn::ConvertTo(kFloats, products), scale * splat(x_scale), before), kFloats, total);
  }

  Floats scale;
  Floats offset;
};

template <int kRows, int kVectors>
HWY_INLINE void for_each_sum(const auto& visit) {
  unrolled<kVectors>([&](int v) HWY_ATTR { unrolled<kRows>([&](int r) HWY_ATTR { visit(r, v); }); });
}

/// The levels of one run, for the vectors of outputs from `output`.
template <class Format>
struct StoredRun {
  HWY_INLINE Bytes operator()(int v, int quad) const { return Format::levels(codes, run, output + v * kLanes, quad); }

  const std::byte* codes;
  size_t run;
  size_t output;
};

/// The same, in registers.
class HeldRun {
 public:
  template <class Format>
  HWY_INLINE explicit HeldRun(StoredRun<Format> stored) {
    for_each_sum<kRunQuads, kHeldVectors>([&](int quad, int v) HWY_ATTR { levels_[v][quad] = stored(v, quad); });
  }
  HWY_INLINE Bytes operator()(int v, int quad) const { return levels_[v][quad]; }

 private:
  Bytes levels_[kHeldVectors][kRunQuads];
};

template <int kRows, int kVectors>
struct PartialTile {
  HWY_INLINE PartialTile() {
    for_each_sum<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = no_partials(); });
  }

  template <int kQuads, bool kZen4 = false>
  HWY_INLINE void add(const auto& levels, const IntegerRun* x, int first_quad) {
    HWY_UNROLL(8)
    for (int quad = first_quad; quad < first_quad + kQuads; ++quad) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        HWY_UNROLL(4)
        for (int r = 0; r < kRows; ++r) {
          if constexpr (kZen4) {
            sums[r][v] = zen4::add_quads(levels(v, quad), x[r].levels + 4 * quad, sums[r][v]);
          } else {
            sums[r][v] = add_quad(sums[r][v], levels(v, quad), x[r].levels + 4 * quad);
          }
        }
      }
    }
  }

  Partials sums[kRows][kVectors];
};

/// Sums kSpan inputs as integers: 16, or 32 for all larger groups. With kLowers, the sums start from the lift's part,
/// and the offsets are left out.
template <class Format, int kSpan, bool kLowers>
struct ShortSums {
  static constexpr int kSpanQuads = kSpan / 4;
  static constexpr int kPartQuads = std::min(kSpanQuads, Format::kFittingQuads);
  static constexpr int kRows = kPartQuads == kSpanQuads ? kRowsAtOnce : kRowsAtOnce - 1;  // widening takes registers

  static constexpr int part_of(int span) { return kSpan == kRunInputs ? IntegerRun::kWhole : span; }

  template <int kTileRows, int kVectors, bool kZen4 = false>
  static HWY_INLINE void add_run(const BlockWork& work, size_t run, size_t row, size_t output, const auto& levels) {
    const IntegerRun* x = work.x(run, row);
    HWY_UNROLL(2)
    for (int span = 0; span < kRunInputs / kSpan; ++span) {
      Ints sums[kTileRows][kVectors];
      HWY_UNROLL(8)
      for (int step = 0; step < kSpanQuads; step += kPartQuads) {
        PartialTile<kTileRows, kVectors> tile;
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
    const IntegerRun* x = work.x(run, row);
    const Factors& factors = work.factors_at(run * kRunInputs + span * kSpan);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const GroupTerm term(factors, output + v * kLanes);
      HWY_UNROLL(4)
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

  static void multiply_rows(const BlockWork& work, size_t rows) {
    work.tunes_for_zen4 ? multiply_tiles<kMayBeZen4>(work, rows) : multiply_tiles<false>(work, rows);
  }

  template <bool kZen4>
  static HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const BlockWork& given_work, size_t rows) {
    const BlockWork work = given_work;  // which no store can then be thought to change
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
  using KeptSums = Partials[kPanelOutputs / kLanes][CodeLinearScratch::kBlockRows];
  static constexpr int kRows = kRowsAtOnce;
  static_assert(kStretchRuns * kRunQuads * Format::kTopLevel * Format::kTopPair <= INT16_MAX);

  /// `kept` carries the sums from each run of a stretch to the next.
  template <bool kBegins, bool kEnds>
  static HWY_NOINLINE HWY_FLATTEN void add_run(const BlockWork& given_work, size_t run, size_t rows, KeptSums& kept) {
    const BlockWork work = given_work;
    for (size_t output = 0; output < kPanelOutputs; output += kHeldVectors * kLanes) {
      const HeldRun held(StoredRun<Format>{work.codes, run, output});
      for (size_t row = 0; row < rows; row += kRows) {
        PartialTile<kRows, kHeldVectors> tile;
        if constexpr (!kBegins) {
          for_each_sum<kRows, kHeldVectors>([&](int r, int v)
                                                HWY_ATTR { tile.sums[r][v] = kept[output / kLanes + v][row + r]; });
        }
        tile.add<kRunQuads>(held, work.x(run, row), 0);
        for_each_sum<kRows, kHeldVectors>([&](int r, int v) HWY_ATTR {
          if constexpr (kEnds) {
            end_stretch(work, run, row + r, output + v * kLanes, tile.sums[r][v]);
          } else {
            kept[output / kLanes + v][row + r] = tile.sums[r][v];
          }
        });
      }
    }
  }

  static void multiply_rows(const BlockWork& work, size_t rows) {
    constexpr std::array kAdders{add_run<false, false>, add_run<false, true>, add_run<true, false>,
                                 add_run<true, true>};
    KeptSums kept;
    for (size_t run = 0; run < work.runs; ++run) {
      work.prefetch<Format::kBits>(run);
      const bool begins = run % kStretchRuns == 0;
      const bool ends = (run + 1) % kStretchRuns == 0 || run + 1 == work.runs;
      kAdders[(begins ? 2 : 0) + (ends ? 1 : 0)](work, run, rows, kept);
    }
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
          const int8_t* x = work.x(run, row)->levels;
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
    const IntegerRun& x = *work.x(run, row);
    GroupTerm(work.factors_at(run * kRunInputs), output)
        .add_to(work.total(row, output), widen_partials(partials), x.scale, x.sums[IntegerRun::kWhole]);
  }
};

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
