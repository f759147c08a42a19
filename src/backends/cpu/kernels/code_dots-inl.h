// Codes and scales as vectors, and exact sums of products of bytes.
//
// The dots take unsigned weights, so the levels are lifted until none is negative, and a group of inputs adds
//   scale * Σ lifted x  +  (offset - lift * scale) * Σ x
// to its output. With no offset, the second term can instead be where the integer sum starts, which saves a product.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_DOTS_INL_H
#undef LANEFOLD_CPU_CODE_DOTS_INL_H
#else
#define LANEFOLD_CPU_CODE_DOTS_INL_H
#endif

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

/// Sums of products that have yet to be widened, to one for each output.
using Partials = std::conditional_t<kDotsQuads, Ints, hn::Vec<decltype(kShorts)>>;

template <class Sum = Partials>
HWY_INLINE Sum no_partials() {
  return hn::Zero(hn::DFromV<Sum>());
}

/// Keeps a chain of additions as it is written. GCC would make it a tree, which takes more registers than are left.
template <class Sum>
HWY_INLINE Sum kept_in_order(Sum sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

HWY_INLINE Bytes every_lane(const int8_t* quad) {
  int32_t word = 0;
  std::memcpy(&word, quad, sizeof(word));
  return hn::BitCast(kBytes, hn::Set(kInts, word));
}

template <class Sum>
HWY_INLINE Ints widen_partials(Sum sum) {
  if constexpr (std::is_same_v<Sum, Ints>) {
    return sum;
  } else {
    return hn::WidenMulPairwiseAdd(kInts, sum, hn::Set(kShorts, 1));
  }
}

template <class Sum>
HWY_INLINE Sum add_quad(Sum sum, Bytes levels, const int8_t* quad) {
  const auto x = hn::BitCast(kSignedBytes, every_lane(quad));
  if constexpr (!std::is_same_v<Sum, Ints>) {
    return kept_in_order(sum + hn::SatWidenMulPairwiseAdd(kShorts, levels, x));
  } else if constexpr (kDotsQuads) {
    return hn::SumOfMulQuadAccumulate(kInts, levels, x, sum);
  } else {
    return kept_in_order(sum + widen_partials(hn::SatWidenMulPairwiseAdd(kShorts, levels, x)));
  }
}

constexpr int lift_of(Levels levels, int zero) {
  return levels == Levels::iq4 ? 128 : levels == Levels::e2m1 ? 12 : zero;
}

template <int kHeldBits, Levels kLevels = Levels::integers>
struct Codes {
  static constexpr int kBits = kHeldBits;
  static constexpr int kTopLevel = kLevels == Levels::iq4 ? 255 : kLevels == Levels::e2m1 ? 24 : (1 << kBits) - 1;
  static constexpr int kTopPair = kTopLevel == 255 ? kTopSmallPair : 2 * 128;  // of two neighbouring inputs
  /// How many quads of a run Partials can take.
  static constexpr int kFittingQuads =
      kDotsQuads ? kRunQuads : std::min<int>(kRunQuads, std::bit_floor(unsigned{INT16_MAX / (kTopLevel * kTopPair)}));

  /// The lifted levels of one quad, for a vector of outputs. Those of 2-bit codes may be asked for `kShift` bits up.
  template <int kShift = 0>
  static HWY_INLINE Bytes levels(const std::byte* codes, size_t run, size_t output, int quad) {
    const std::byte* words = codes + run * kBits * kLineBytes + output * sizeof(uint32_t);
    if constexpr (kBits == 6) {
      return hn::Or(field<4>(words, quad), field<2, 4>(words + 4 * kLineBytes, quad));
    } else if constexpr (kLevels == Levels::integers) {
      return field<kBits, kShift>(words, quad);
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
HWY_NOINLINE void widen_factors(const Scheme& scheme, const std::byte* panel, const CodeBlock& block,
                                const std::byte* start, Factors* to) {
  const Floats lowering = splat(static_cast<float>(-lift_of(scheme.levels, scheme.zero)));
  // In locals, since a store of a vector might change anything else.
  const bool has_offsets = scheme.offsets;
  const ptrdiff_t groups = block.groups;
  const std::byte* const scales = start + block.scales;
  const std::byte* const offsets = start + block.offsets;
  for (int output = 0; output < kPanelOutputs; output += kLanes) {
    const Floats of_row = scheme.row_scales ? load_as<float>(panel + output * sizeof(float)) : splat(1);
    const auto outer = [&](size_t at) HWY_ATTR {
      return scheme.nested ? of_row * load_as<hwy::float16_t>(start + at + output * sizeof(uint16_t)) : of_row;
    };
    const Floats of_scales = outer(0);
    const Floats of_offsets = has_offsets ? outer(CodeBlock::kBlockOffsets) : splat(0);
    // A scheme with no groups has a scale of 1 throughout.
    hn::Store(of_row, kFloats, to->scales + output);
    hn::Store(of_row * lowering, kFloats, to->offsets + output);
    for (ptrdiff_t group = 0; group < groups; ++group) {
      const size_t i = group * kPanelOutputs + output;
      const Floats scale = of_scales * load_entries<Entry>(scales + i * sizeof(Entry));
      Floats offset = scale * lowering;
      if (has_offsets) offset = hn::MulAdd(of_offsets, load_entries<Entry>(offsets + i * sizeof(Entry)), offset);
      hn::Store(scale, kFloats, to[group].scales + output);
      hn::Store(offset, kFloats, to[group].offsets + output);
    }
  }
}

inline auto widener_for(const Scheme& scheme) {
  if (scheme.nested) return widen_factors<int8_t>;
  if (scheme.scale_type == DType::f16) return widen_factors<hwy::float16_t>;
  return scheme.scale_type == DType::bf16 ? widen_factors<hwy::bfloat16_t> : widen_factors<float>;
}

/// The E4M3 number in each word's highest byte.
HWY_INLINE Floats widen_e4m3(Ints words) {
  const Ints magnitude = hn::And(hn::ShiftRight<4>(words), hn::Set(kInts, 0x7f << 20));
  const Floats if_normal = hn::BitCast(kFloats, magnitude + hn::Set(kInts, (127 - 7) << 23));
  // A subnormal was read as 2^-7 (1 + m / 8) where it is 2^-6 m / 8, and only then is the second number the smaller.
  return hn::CopySignToAbs(hn::Min(if_normal, hn::MulSub(if_normal, splat(2), splat(0x1p-6F))),
                           hn::BitCast(kFloats, words));
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
