// One panel of codes times any number of rows, by the kernel that suits its scheme.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_PRODUCTS_INL_H
#undef LANEFOLD_CPU_CODE_PRODUCTS_INL_H
#else
#define LANEFOLD_CPU_CODE_PRODUCTS_INL_H
#endif

#include "backends/cpu/kernels/code_sums-inl.h"
#include "backends/cpu/kernels/nested_sums-inl.h"
#include "backends/cpu/kernels/paired_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

template <class Sums>
void multiply_integers(const BlockWork& work) {
  const size_t tiled = work.rows / Sums::kRows * Sums::kRows;
  if (tiled > 0) Sums::multiply_rows(work, tiled);
  for (size_t row = tiled; row < work.rows; ++row) Sums::multiply_row(work, row);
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
        const float* x = work.x<FloatRun>(run, 0)[r].numbers + input % kRunInputs;
        float* total = work.total(r, output);
        Floats sums[2] = {splat(0), splat(0)};
        unrolled<kHeld>([&](int i) HWY_ATTR { sums[i % 2] = hn::MulAdd(levels[i], splat(x[i]), sums[i % 2]); });
        hn::Store(hn::MulAdd(sums[0] + sums[1], scale, hn::Load(kFloats, total)), kFloats, total);
      }
    }
  }
}

inline bool can_lower(const Scheme& scheme) {
  return !scheme.offsets && std::has_single_bit(static_cast<unsigned>(lift_of(scheme.levels, scheme.zero)));
}

template <class Format, int kSpan>
auto short_kernel_for(const Scheme& scheme) {
  return can_lower(scheme) ? multiply_integers<ShortSums<Format, kSpan, kDotsQuads>>
                           : multiply_integers<ShortSums<Format, kSpan, false>>;
}

template <int kSpan, class... Formats>
constexpr std::array kShortKernelsFor{short_kernel_for<Formats, kSpan>...};

template <int kSpan>
auto block_kernel_for(const Scheme& scheme) {
  if (form_for(scheme) == InputForm::stretches) return multiply_integers<LongSums>;
  switch (scheme.levels) {
    case Levels::e4m3: return multiply_floats;
    case Levels::iq4: return short_kernel_for<Codes<4, Levels::iq4>, kSpan>(scheme);
    case Levels::e2m1: return multiply_integers<ShortSums<Codes<4, Levels::e2m1>, kSpan, false>>;
    case Levels::integers: break;
  }
  return kShortKernelsFor<kSpan, Codes<2>, Codes<4>, Codes<6>, Codes<8>>[scheme.held_bits() / 2 - 1](scheme);
}

/// A template, so that other instruction sets need not compile the pairs.
template <bool kMayPair = kMayBeZen4>
auto plain_kernel_for(const Scheme& scheme, bool pairs) {
  if (scheme.group == 16) return block_kernel_for<16>(scheme);
  if constexpr (kMayPair) {
    if (pairs && scheme.levels == Levels::integers && scheme.held_bits() == 4) {
      return can_lower(scheme) ? multiply_integers<PairedSums<true>> : multiply_integers<PairedSums<false>>;
    }
  }
  return block_kernel_for<32>(scheme);
}

struct CodeKernel {
  void (*multiply)(const BlockWork&);
  decltype(&NestedSums::widen_factors) widen_factors;
};

inline CodeKernel kernel_for(const Scheme& scheme, bool pairs) {
  if (NestedSums::serves(scheme)) return {multiply_integers<NestedSums>, NestedSums::widen_factors};
  return {plain_kernel_for(scheme, pairs), widener_for(scheme)};
}

/// Gives `totals` as [row][kPanelOutputs]. Rows that were quantised as a whole leave no room for pairs.
inline void multiply_panel(const CodeShape& shape, const std::byte* panel, const std::byte* inputs, int rows,
                           float* totals, bool tunes_for_zen4, bool whole_rows) {
  const Scheme& scheme = shape.scheme;
  const auto [multiply, widen] = kernel_for(scheme, tunes_for_zen4 && !whole_rows);
  const int group_shift = std::countr_zero(static_cast<unsigned>(scheme.group > 0 ? scheme.group : kBlockColumns));
  const int lift_shift = std::countr_zero(static_cast<unsigned>(lift_of(scheme.levels, scheme.zero)));
  const size_t block_input_bytes = kBlockRuns * rows * run_bytes_of(form_for(scheme));
  CodeBlock block = shape.block(0);
  Factors factors[kBlockColumns / 16];
  if (block.groups < std::ssize(factors)) factors[block.groups] = {};  // a short row's last run may reach this one
  BlockWork work{.factors = factors,
                 .group_shift = group_shift,
                 .lift_shift = lift_shift,
                 .inputs = inputs,
                 .rows = static_cast<size_t>(rows),
                 .totals = totals,
                 .tunes_for_zen4 = tunes_for_zen4};
  std::fill_n(totals, rows * kPanelOutputs, 0.0F);
  const std::byte* start = panel + shape.first_block();
  for (int input = 0; input < shape.inputs; input += kBlockColumns, start += block.bytes) {
    if (input + kBlockColumns > shape.inputs) block = shape.block(input);
    prefetch_ahead(start, block.codes);
    if (input == 0 || block.groups > 0) widen(scheme, panel, block, start, factors);
    work.codes = start + block.codes;
    work.runs = block.runs;
    multiply(work);
    work.inputs += block_input_bytes;
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
