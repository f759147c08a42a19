// One panel of codes times any number of rows.
//
// A run of the panel is unpacked into registers once, and the rows stream past it a few at a time. A row by itself
// has the same arithmetic, on codes that are unpacked as they are used. The dots take unsigned weights, so the levels
// are lifted until none is negative, and a group of inputs adds  scale * Σ lifted x  +  (offset - lift * scale) * Σ x
// to its output.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_DOTS_INL_H
#undef LANEFOLD_CPU_CODE_DOTS_INL_H
#else
#define LANEFOLD_CPU_CODE_DOTS_INL_H
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/kernels/code_scratch.h"
#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

constexpr hn::Repartition<int32_t, FloatTag> kInts;
constexpr hn::Repartition<int16_t, FloatTag> kShorts;
constexpr hn::Repartition<uint8_t, FloatTag> kBytes;
constexpr hn::Repartition<int8_t, FloatTag> kSignedBytes;
using Ints = hn::Vec<decltype(kInts)>;
using Bytes = hn::Vec<decltype(kBytes)>;

/// Whether to sum four products at once into 32 bits, or else two into 16. SSE2 emulates either, so it takes the one
/// that most machines could not test otherwise.
constexpr bool kDotsQuads = HWY_TARGET == HWY_AVX3_ZEN4 || HWY_TARGET == HWY_SSE2;

/// How many vectors of outputs have a run in registers, which takes half of them.
constexpr int kHeldVectors = HWY_REGISTERS / 2 / kRunQuads;

/// How far ahead of the products the codes are requested from memory, in bytes.
constexpr size_t kCodesAhead = 2048;

constexpr int lift_of(Levels levels, int zero) {
  return levels == Levels::iq4 ? 128 : levels == Levels::e2m1 ? 12 : zero;
}

template <int kHeldBits, Levels kLevels = Levels::integers>
struct Codes {
  static constexpr int kBits = kHeldBits;
  static constexpr bool kNeedsNibbles = !kDotsQuads && has_wide_levels(kBits, kLevels);
  static constexpr int kTopLevel = kLevels == Levels::iq4 ? 255 : kLevels == Levels::e2m1 ? 24 : (1 << kBits) - 1;

  /// The lifted levels of one quad, for a vector of outputs.
  static HWY_INLINE Bytes levels(const std::byte* codes, size_t run, size_t output, int quad) {
    const std::byte* words = codes + run * kBits * kLineBytes + output * sizeof(uint32_t);
    if constexpr (kBits == 6) {
      return hn::Or(field<4>(words, quad), field<2, 4>(words + 4 * kLineBytes, quad));
    } else if constexpr (kLevels == Levels::integers) {
      return field<kBits>(words, quad);
    } else {
      alignas(16) static constexpr auto kTable = [] {
        std::array<uint8_t, 16> table{};
        for (int code = 0; code < 16; ++code) table[code] = table_level(kLevels, code) + lift_of(kLevels, 0);
        return table;
      }();
      return hn::TableLookupBytes(hn::LoadDup128(kBytes, kTable.data()), field<4>(words, quad));
    }
  }

 private:
  /// Moves the field to bit `kTo` of its bytes.
  template <int kWidth, int kTo = 0>
  static HWY_INLINE Bytes field(const std::byte* words, int quad) {
    const auto line = hn::BitCast(
        kShorts, hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(words + quad * kWidth / 8 * kLineBytes)));
    const int shift = quad * kWidth % 8 - kTo;
    const auto moved = shift == 0  ? line
                       : shift > 0 ? hn::ShiftRightSame(line, shift)
                                   : hn::ShiftLeftSame(line, -shift);
    return hn::And(hn::BitCast(kBytes, moved), hn::Set(kBytes, ((1 << kWidth) - 1) << kTo));
  }
};

HWY_INLINE auto splat_quad(const int8_t* quad) {
  int32_t word = 0;
  std::memcpy(&word, quad, sizeof(word));
  return hn::BitCast(kSignedBytes, hn::Set(kInts, word));
}

/// Keeps a chain of additions as it is written. GCC would make it a tree, which takes more registers than are left.
HWY_INLINE void keep_in_order([[maybe_unused]] auto& sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
}

/// Exact sums of products of bytes, which stay in registers. Working on several at once hides each one's latency.
template <int kRows, int kVectors>
struct Dots {
  Ints sums[kRows][kVectors];

  /// sums(r, v) = Σ levels(v, quad) x(r), over kQuads quads. No product's magnitude is above kTopProduct. If kPlanes is
  /// 2, each even row is the low nibbles of a run and the next row its high ones.
  template <int kQuads, int kTopProduct, int kPlanes>
  HWY_INLINE void multiply(const auto& levels, const auto& x) {
    constexpr int kFitting = std::bit_floor(unsigned{INT16_MAX / (2 * kTopProduct)});
    static_assert(kDotsQuads || kFitting > 0);
    hn::Vec<decltype(kShorts)> pairs[kRows][kVectors];
    unrolled<kQuads>([&](int quad) HWY_ATTR {
      unrolled<kVectors>([&](int v) HWY_ATTR {
        const Bytes weights = levels(v, quad);
        unrolled<kRows>([&](int r) HWY_ATTR {
          const auto inputs = splat_quad(x(r) + 4 * quad);
          Ints& sum = sums[r][v];
          if (quad == 0) sum = hn::Zero(kInts);
          if constexpr (kDotsQuads) {
            sum = hn::SumOfMulQuadAccumulate(kInts, weights, inputs, sum);
          } else {
            const auto products = hn::SatWidenMulPairwiseAdd(kShorts, weights, inputs);
            pairs[r][v] = quad % kFitting == 0 ? products : pairs[r][v] + products;
            keep_in_order(pairs[r][v]);
            if ((quad + 1) % kFitting != 0 && quad + 1 < kQuads) return;
            sum += hn::WidenMulPairwiseAdd(kInts, pairs[r][v], hn::Set(kShorts, r % kPlanes == 0 ? 1 : 16));
          }
        });
      });
    });
  }
};

/// A group's scales and offsets as f32, with the row scales and the lift folded in.
struct alignas(kCacheLine) Factors {
  float scales[kPanelOutputs];
  float offsets[kPanelOutputs];
};

template <class Entry>
HWY_INLINE Floats load_entries(const std::byte* from) {
  if constexpr (std::is_same_v<Entry, int8_t>) {
    const auto integers = hn::LoadU(hn::Rebind<int8_t, FloatTag>(), reinterpret_cast<const int8_t*>(from));
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, integers));
  } else {
    return load_as<Entry>(from);
  }
}

template <class Entry>
HWY_NOINLINE void widen_factors(const Scheme scheme, const std::byte* panel, const CodeBlock block,
                                const std::byte* start, Factors* to) {
  const Floats lowering = splat(static_cast<float>(-lift_of(scheme.levels, scheme.zero)));
  for (int output = 0; output < kPanelOutputs; output += kLanes) {
    const Floats of_row = scheme.row_scales ? load_as<float>(panel + output * sizeof(float)) : splat(1);
    const auto outer = [&](size_t at) HWY_ATTR {
      return scheme.nested ? of_row * load_as<hwy::float16_t>(start + at + output * sizeof(uint16_t)) : of_row;
    };
    const Floats of_scales = outer(0);
    const Floats of_offsets = scheme.offsets ? outer(CodeBlock::kBlockOffsets) : splat(0);
    // A scheme with no groups has a scale of 1 throughout.
    hn::Store(of_row, kFloats, to->scales + output);
    hn::Store(of_row * lowering, kFloats, to->offsets + output);
    for (ptrdiff_t group = 0; group < block.groups; ++group) {
      const size_t i = group * kPanelOutputs + output;
      const Floats scale = of_scales * load_entries<Entry>(start + block.scales + i * sizeof(Entry));
      Floats offset = scale * lowering;
      if (scheme.offsets) {
        offset = hn::MulAdd(of_offsets, load_entries<Entry>(start + block.offsets + i * sizeof(Entry)), offset);
      }
      hn::Store(scale, kFloats, to[group].scales + output);
      hn::Store(offset, kFloats, to[group].offsets + output);
    }
  }
}

/// One block of one panel, for some rows.
struct BlockWork {
  const std::byte* codes;
  size_t runs;
  size_t run_bytes;  // with its share of the scales
  const Factors* factors;
  int group_shift;  // from an input of the block to its group
  RunInputs x;      // [run][row]
  size_t rows;
  float* totals;  // [row][kPanelOutputs]

  HWY_INLINE const Factors& factors_at(size_t input) const { return factors[input >> group_shift]; }

  template <int kBits>
  HWY_INLINE void prefetch(size_t run) const {
    unrolled<(kBits + 1) * kLineBytes / kCacheLine>(
        [&](int line) { hwy::Prefetch(codes + kCodesAhead + run * run_bytes + line * kCacheLine); });
  }
};

/// Adds one run to `total(r, v)`, for kRows rows from `row` and kVectors vectors from `output`.
/// kSpan inputs, 16 or 32, are summed as integers.
template <class Format, int kSpan, int kRows, int kVectors>
HWY_INLINE void add_run(const BlockWork& work, size_t run, size_t row, size_t output, const auto& levels,
                        const auto& total) {
  constexpr int kPlanes = Format::kNeedsNibbles ? 2 : 1;
  const size_t place = run * work.rows + row;
  const IntegerRun* x = work.x.integers + place;
  unrolled<kRunInputs / kSpan>([&](int span) HWY_ATTR {
    Dots<kRows * kPlanes, kVectors> dots;
    dots.template multiply<kSpan / 4, Format::kTopLevel*(kPlanes == 2 ? 8 : 127), kPlanes>(
        [&](int v, int quad) HWY_ATTR { return levels(v, span * kSpan / 4 + quad); },
        [&](int r) {
          return (kPlanes == 2 ? work.x.nibbles[place + r / 2].planes[r % 2] : x[r].levels) + span * kSpan;
        });
    const Factors& factors = work.factors_at(run * kRunInputs + span * kSpan);
    unrolled<kVectors>([&](int v) HWY_ATTR {
      const Floats scale = hn::Load(kFloats, factors.scales + output + v * kLanes);
      const Floats offset = hn::Load(kFloats, factors.offsets + output + v * kLanes);
      unrolled<kRows>([&](int r) HWY_ATTR {
        const Ints sum =
            kPlanes == 2 ? dots.sums[r * kPlanes][v] + dots.sums[(r + 1) * kPlanes - 1][v] : dots.sums[r][v];
        const Floats shifted =
            hn::MulAdd(offset, splat(kSpan == kRunInputs ? x[r].sum : x[r].half_sums[span]), total(r, v));
        total(r, v) = hn::MulAdd(hn::ConvertTo(kFloats, sum), scale * splat(x[r].scale), shifted);
      });
    });
  });
}

HWY_INLINE Floats& vector_at(float* numbers) { return *reinterpret_cast<Floats*>(numbers); }

/// The first `rows` rows, kRows at a time. The totals stay in L1.
template <class Format, int kSpan, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_rows(const BlockWork& given_work, size_t rows) {
  const BlockWork work = given_work;  // which no store can then be thought to change
  for (size_t run = 0; run < work.runs; ++run) {
    work.prefetch<Format::kBits>(run);
    for (size_t output = 0; output < kPanelOutputs; output += kHeldVectors * kLanes) {
      Bytes held[kHeldVectors][kRunQuads];
      unrolled<kHeldVectors>([&](int v) HWY_ATTR {
        unrolled<kRunQuads>(
            [&](int quad) HWY_ATTR { held[v][quad] = Format::levels(work.codes, run, output + v * kLanes, quad); });
      });
      for (size_t row = 0; row < rows; row += kRows) {
        float* totals = work.totals + row * kPanelOutputs + output;
        add_run<Format, kSpan, kRows, kHeldVectors>(
            work, run, row, output, [&](int v, int quad) HWY_ATTR { return held[v][quad]; },
            [&](int r, int v) HWY_ATTR -> Floats& { return vector_at(totals + r * kPanelOutputs + v * kLanes); });
      }
    }
  }
}

/// The totals stay in registers.
template <class Format, int kSpan>
HWY_NOINLINE HWY_FLATTEN void multiply_row(const BlockWork& work, size_t row) {
  constexpr int kVectors = std::min(kPanelOutputs / kLanes, 4);
  constexpr int kAtOnce = Format::kNeedsNibbles || Format::kTopLevel >= 16 ? 2 : kVectors;
  for (size_t output = 0; output < kPanelOutputs; output += kVectors * kLanes) {
    float* stored = work.totals + row * kPanelOutputs + output;
    Floats totals[kVectors];
    unrolled<kVectors>([&](int v) HWY_ATTR { totals[v] = vector_at(stored + v * kLanes); });
    for (size_t run = 0; run < work.runs; ++run) {
      work.prefetch<Format::kBits>(run);
      unrolled<kVectors / kAtOnce>([&](int turn) HWY_ATTR {
        const size_t first = output + turn * kAtOnce * kLanes;
        add_run<Format, kSpan, 1, kAtOnce>(
            work, run, row, first,
            [&](int v, int quad) HWY_ATTR { return Format::levels(work.codes, run, first + v * kLanes, quad); },
            [&](int /*r*/, int v) HWY_ATTR -> Floats& { return totals[turn * kAtOnce + v]; });
      });
    }
    unrolled<kVectors>([&](int v) HWY_ATTR { vector_at(stored + v * kLanes) = totals[v]; });
  }
}

template <class Format, int kSpan>
void multiply_integers(const BlockWork& work) {
  constexpr int kRows = Format::kTopLevel < 16 || kDotsQuads ? 4 : 2;  // wider levels need two sums a row
  const size_t tiled = work.rows / kRows * kRows;
  if (tiled > 0) multiply_rows<Format, kSpan, kRows>(work, tiled);
  for (size_t row = tiled; row < work.rows; ++row) multiply_row<Format, kSpan>(work, row);
}

/// The E4M3 number in each word's highest byte.
HWY_INLINE Floats widen_e4m3(Ints words) {
  const Ints magnitude = hn::And(hn::ShiftRight<4>(words), hn::Set(kInts, 0x7f << 20));
  const Floats if_normal = hn::BitCast(kFloats, magnitude + hn::Set(kInts, (127 - 7) << 23));
  // A subnormal was read as 2^-7 (1 + m / 8) where it is 2^-6 m / 8, and only then is the second number the smaller.
  return hn::CopySignToAbs(hn::Min(if_normal, hn::MulSub(if_normal, splat(2), splat(0x1p-6F))),
                           hn::BitCast(kFloats, words));
}

/// For E4M3, which has no integer dot: eight inputs at a time are widened into registers.
inline HWY_NOINLINE HWY_FLATTEN void multiply_floats(const BlockWork& given_work) {
  constexpr int kHeld = 8;
  const BlockWork work = given_work;
  for (size_t input = 0; input < work.runs * kRunInputs; input += kHeld) {
    const size_t run = input / kRunInputs;
    if (input % kRunInputs == 0) work.prefetch<8>(run);
    for (int output = 0; output < kPanelOutputs; output += kLanes) {
      const Floats scale = hn::Load(kFloats, work.factors_at(input).scales + output);
      Floats levels[kHeld];
      unrolled<kHeld>([&](int i) HWY_ATTR {
        const Floats words = load_as<float>(work.codes + (input + i) / 4 * kLineBytes + output * sizeof(uint32_t));
        levels[i] = widen_e4m3(hn::ShiftLeftSame(hn::BitCast(kInts, words), 24 - i % 4 * 8));
      });
      for (size_t r = 0; r < work.rows; ++r) {
        const float* x = work.x.floats[run * work.rows + r].numbers + input % kRunInputs;
        float* total = work.totals + r * kPanelOutputs + output;
        Floats sums[2] = {splat(0), splat(0)};
        unrolled<kHeld>([&](int i) HWY_ATTR { sums[i % 2] = hn::MulAdd(levels[i], splat(x[i]), sums[i % 2]); });
        hn::Store(hn::MulAdd(sums[0] + sums[1], scale, hn::Load(kFloats, total)), kFloats, total);
      }
    }
  }
}

template <int kSpan>
auto block_kernel_for(const Scheme& scheme) {
  switch (scheme.levels) {
    case Levels::e4m3: return multiply_floats;
    case Levels::iq4: return multiply_integers<Codes<4, Levels::iq4>, kSpan>;
    case Levels::e2m1: return multiply_integers<Codes<4, Levels::e2m1>, kSpan>;
    case Levels::integers: break;
  }
  return std::array{multiply_integers<Codes<2>, kSpan>, multiply_integers<Codes<4>, kSpan>,
                    multiply_integers<Codes<6>, kSpan>, multiply_integers<Codes<8>, kSpan>}[scheme.held_bits() / 2 - 1];
}

inline auto widener_for(const Scheme& scheme) {
  if (scheme.nested) return widen_factors<int8_t>;
  if (scheme.scale_type == DType::f16) return widen_factors<hwy::float16_t>;
  return scheme.scale_type == DType::bf16 ? widen_factors<hwy::bfloat16_t> : widen_factors<float>;
}

/// Gives `totals` as [row][kPanelOutputs].
inline void multiply_panel(const CodeShape& shape, const std::byte* panel, RunInputs x, int rows, float* totals) {
  const Scheme& scheme = shape.scheme;
  const auto multiply = scheme.group == 16 ? block_kernel_for<16>(scheme) : block_kernel_for<32>(scheme);
  const auto widen = widener_for(scheme);
  const int group_shift = std::countr_zero(static_cast<unsigned>(scheme.group > 0 ? scheme.group : kBlockColumns));
  CodeBlock block = shape.block(0);
  const size_t run_bytes = block.bytes / block.runs;
  Factors factors[kBlockColumns / 16];
  std::fill_n(totals, rows * kPanelOutputs, 0.0F);
  const std::byte* start = panel + shape.first_block();
  for (int input = 0; input < shape.inputs; input += kBlockColumns, start += block.bytes) {
    if (input + kBlockColumns > shape.inputs) block = shape.block(input);
    if (input == 0 || block.groups > 0) widen(scheme, panel, block, start, factors);
    multiply({start + block.codes, static_cast<size_t>(block.runs), run_bytes, factors, group_shift,
              x + input / kRunInputs * rows, static_cast<size_t>(rows), totals});
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
