#pragma once

// Turns a slab into matrix operands. Every quantised kernel does it here, so all of them round a weight alike: the
// level is exact, its scale and offset are rounded to the operand type, and one fused multiply-add joins them.
//
// The format is a run-time value that a whole wave shares. So one kernel serves every format, and mixes of them.

#include "backends/gpu/kernels/slab.h"

namespace lanefold::gpu {

/// Arithmetic on two numbers of kType in one word.
template <DType kType>
struct HalfPairs {
  static constexpr int kFractionBits = kType == DType::bf16 ? 7 : 10;
  static constexpr int kExponentBias = kType == DType::bf16 ? 127 : 15;
  static constexpr uint32_t kSigns = 0x80008000;

  DEVICE static constexpr uint32_t twice(uint32_t half) { return half * 0x10001; }
  DEVICE static constexpr uint32_t power_of_two(int exponent) {
    return twice(static_cast<uint32_t>(exponent + kExponentBias) << kFractionBits);
  }
  DEVICE static uint32_t add(uint32_t a, uint32_t b) { return multiply_add_halves<kType>(a, power_of_two(0), b); }
  DEVICE static uint32_t multiply(uint32_t a, uint32_t b) { return multiply_add_halves<kType>(a, b, kSigns); }

  DEVICE static uint32_t from(DType type, uint32_t pair) {
    const auto half = [&](int shift) { return from_half(type, static_cast<uint16_t>(pair >> shift)); };
    return type == kType ? pair : to_halves(kType, half(0), half(16));
  }

  /// The `index`-th pair of a plane's word, plus `minus_zero`. A code that is placed in the fraction of the right power
  /// of two is added to it, which takes no conversion, and no shift while the code lies within the fraction.
  template <int kBits>
  DEVICE static uint32_t integers(uint32_t word, int index, uint32_t minus_zero) {
    if constexpr (kBits > kFractionBits) {  // the top bit lands in the exponent, where it adds 128 as well
      const uint32_t top = mask_onto(word >> 8 * index, twice(0x80), power_of_two(7));
      return add(integers<7>(word >> 8 * index, 0, minus_zero), add(top, power_of_two(7) | kSigns));
    } else {
      const int shift = index % (kFractionBits / kBits) * kBits;
      const uint32_t base = power_of_two(kFractionBits - shift);
      const uint32_t sum = mask_onto(word >> (index * kBits - shift), twice((1 << kBits) - 1) << shift, base);
      return add(sum, add(base | kSigns, minus_zero));
    }
  }

  DEVICE static uint32_t signed_bytes(uint32_t word, int index) {
    return integers<8>(word, index, power_of_two(7) | kSigns);
  }

  /// Divided by kE4m3Shortfall.
  DEVICE static uint32_t e4m3(uint32_t word, int index) {
    word >>= 8 * index;
    const uint32_t moved = mask_onto(word << 8, kSigns, (word & twice(0x7f)) << (kFractionBits - 3));
    return kType == DType::f16 ? moved : multiply(moved, power_of_two(kExponentBias - 15));
  }
};

template <DType kType>
class SlabReader {
 public:
  DEVICE explicit SlabReader(const SlabFormat& format)
      : format_(format), minus_zero_(to_halves(kType, format.zero, format.zero) | Pairs::kSigns) {
    UNROLL
    for (uint32_t& scale : scales_) scale = Pairs::power_of_two(0);
  }

  /// Calls `use(tile, operand)` for each of the slab's tiles in order.
  template <class Use>
  DEVICE void for_each_tile(const std::byte* slab, Use use) {
    if (format_.groups == 0 && format_.bits == 2) return expand_integers<2, false>(slab, use);
    read_factors(slab + format_.code_bytes(), scales_);
    if (format_.offsets) read_factors(slab + format_.code_bytes() + format_.scale_bytes(), offsets_);

    if (format_.levels == Levels::integers) {
      if (format_.bits == 4) return expand_integers<4>(slab, use);
      if (format_.bits == 2) return expand_integers<2>(slab, use);
      if (format_.bits == 8) return expand_integers<8>(slab, use);
      return expand_six_bits(slab, use);
    }
    if (format_.levels != Levels::e4m3) return expand_table(slab, use);
    const auto bytes = read_plane<8>(slab);
    expand([&](int pair) { return Pairs::e4m3(bytes.at[pair / 2], pair % 2); }, use);
  }

 private:
  using Pairs = HalfPairs<kType>;
  using Factors = uint32_t[kSlabTiles];  // for each tile, those of this lane's twins

  template <class T>
  DEVICE static T read(const std::byte* array, int index) {
    return reinterpret_cast<const T*>(array)[index];
  }

  template <int kGroups>
  DEVICE void read_groups(const std::byte* section, Factors& factors) const {
    const int twin = FragmentLayout::row(lane_index(), 0) % kTwins;
    const auto fill = [&](auto of_group) {
      UNROLL
      for (int tile = 0; tile < kSlabTiles; ++tile) factors[tile] = of_group(tile * kGroups / kSlabTiles);
    };
    if (kGroups >= 4 && format_.nested) {
      const auto bytes = read<Words<divide_up(kGroups, 2)>>(section, twin);
      const uint32_t block = Pairs::from(DType::f16, read<uint32_t>(section + kTileSide * kGroups, twin));
      fill([&](int group) { return Pairs::multiply(Pairs::signed_bytes(bytes.at[group / 2], group % 2), block); });
    } else if (format_.scale_type == kType) {
      const auto pairs = read<Words<kGroups>>(section, twin);
      fill([&](int group) { return pairs.at[group]; });
    } else if (format_.scale_type == DType::f32) {
      const float* numbers = reinterpret_cast<const float*>(section) + twin * kGroups * 2;
      fill([&](int group) { return to_halves(kType, numbers[2 * group], numbers[2 * group + 1]); });
    } else {
      const auto pairs = read<Words<kGroups>>(section, twin);
      fill([&](int group) { return Pairs::from(kType == DType::f16 ? DType::bf16 : DType::f16, pairs.at[group]); });
    }
  }

  DEVICE void read_factors(const std::byte* section, Factors& factors) const {
    if (format_.groups == 4) return read_groups<4>(section, factors);
    if (format_.groups == 2) return read_groups<2>(section, factors);
    if (format_.groups == 8) return read_groups<8>(section, factors);
    if (format_.groups == 1) return read_groups<1>(section, factors);
  }

  template <int kBits>
  DEVICE static auto read_plane(const std::byte* codes) {
    constexpr Plane kPlane{kBits};
    constexpr int kRun = kPlane.run();
    Words<kPlane.words()> words;
    UNROLL
    for (int first = 0; first < kPlane.words(); first += kRun) {
      const auto run = read<Words<kRun>>(codes, first / kRun * kHolders + lane_index() % kHolders);
      UNROLL
      for (int i = 0; i < kRun; ++i) words.at[first + i] = run.at[i];
    }
    return words;
  }

  /// `levels(pair)` counts this lane's pairs through the slab.
  template <bool kScaled = true, class PairLevels, class Use>
  DEVICE void expand(PairLevels levels, Use use) const {
    UNROLL
    for (int tile = 0; tile < kSlabTiles; ++tile) {
      Left operand;
      UNROLL
      for (int i = 0; i < kTilePairs; ++i) {
        const bool second = FragmentLayout::row(lane_index(), FragmentLayout::lane_row(2 * i)) >= kTwins;
        uint32_t& pair = operand.pairs[i] = levels(tile * kTilePairs + i);
        if constexpr (kScaled)
          pair =
              multiply_add_halves<kType>(pair, spread_half(scales_[tile], second), spread_half(offsets_[tile], second));
      }
      use(tile, operand);
    }
  }

  template <int kBits, bool kScaled = true, class Use>
  DEVICE void expand_integers(const std::byte* slab, Use use) const {
    constexpr int kWordPairs = Plane{kBits}.word_pairs();
    const auto words = read_plane<kBits>(slab);
    const auto levels = [&](int pair) {
      return Pairs::template integers<kBits>(words.at[pair / kWordPairs], pair % kWordPairs, minus_zero_);
    };
    expand<kScaled>(levels, use);
  }

  template <class Use>
  DEVICE void expand_six_bits(const std::byte* slab, Use use) const {
    const auto low = read_plane<4>(slab);
    const auto high = read_plane<2>(slab + kTileSide * kSlabColumns / 2);
    const auto levels = [&](int pair) {
      const int place = pair % 8 * 2;
      const uint32_t top = place < 4 ? high.at[pair / 8] << (4 - place) : high.at[pair / 8] >> (place - 4);
      const uint32_t base = Pairs::power_of_two(Pairs::kFractionBits);
      const uint32_t bottom = mask_onto(low.at[pair / 4] >> pair % 4 * 4, Pairs::twice(0x0f), base);
      return Pairs::add(mask_onto(top, Pairs::twice(0x30), bottom), Pairs::add(base | Pairs::kSigns, minus_zero_));
    };
    expand(levels, use);
  }

  /// Four of a table's levels, as bytes with a zero of 128.
  static constexpr uint32_t table_word(Levels levels, int index) {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= static_cast<uint32_t>(table_level(levels, 4 * index + i) + 128) << 8 * i;
    return word;
  }

  template <int kIndex>
  DEVICE uint32_t table_word() const {
    constexpr uint32_t kIq4 = table_word(Levels::iq4, kIndex);
    constexpr uint32_t kE2m1 = table_word(Levels::e2m1, kIndex);
    return format_.levels == Levels::iq4 ? kIq4 : kE2m1;
  }

  template <class Use>
  DEVICE void expand_table(const std::byte* slab, Use use) const {
    const uint32_t table[] = {table_word<0>(), table_word<1>(), table_word<2>(), table_word<3>()};
    const auto words = read_plane<4>(slab);
    const auto levels = [&](int pair) {
      const uint32_t firsts = look_up_bytes(table, words.at[pair / 4]);
      const uint32_t seconds = look_up_bytes(table, words.at[pair / 4] >> 16);
      const uint32_t bytes = pair % 4 < 2 ? (firsts & 0xffff) | seconds << 16 : firsts >> 16 | (seconds & 0xffff0000);
      return Pairs::signed_bytes(bytes, pair % 2);
    };
    expand(levels, use);
  }

  SlabFormat format_;
  uint32_t minus_zero_;
  Factors scales_;
  Factors offsets_ = {};
};

/// The formats that most models come in.
LANEFOLD_PORTABLE constexpr Scheme common_scheme(int index) {
  constexpr Scheme kSchemes[] = {
      {.zero = 8},                                                // Q4_0
      {.offsets = true, .nested = true},                          // Q4_K
      {.bits = 5, .offsets = true, .nested = true},               // Q5_K
      {.bits = 6, .zero = 32, .group = 16, .nested = true},       // Q6_K
      {.bits = 8, .zero = 128},                                   // Q8_0
      {.group = 64, .offsets = true},                             // MLX4
      {.group = 64, .scale_type = DType::bf16, .offsets = true},  // the same in bf16
      {.bits = 2, .zero = 1, .group = 0},                         // BitNet
  };
  return kSchemes[index];
}
constexpr int kCommonSchemes = 8;

inline bool is_common(const SlabFormat& format) {
  for (int index = 0; index < kCommonSchemes; ++index) {
    if (format.key == SlabFormat::of(common_scheme(index)).key) return true;
  }
  return false;
}

/// What a kernel is compiled to read. The reader of any format takes so many registers that the kernels for a few rows
/// would spill some even for the common ones, if they had both.
enum class Formats { plain, common, any, common_or_any };

/// Calls `work(format)`, with a constant if it is a common one. The reader's branches then fold away, and they are most
/// of the time of a wave that has little else to run beside it.
template <Formats kFormats, int kIndex = 0, class Work>
DEVICE void specialize(const SlabFormat& format, Work work) {
  if constexpr (kFormats == Formats::plain) {
    work({.bytes = kPlainSlabBytes});
  } else if constexpr (kFormats == Formats::any || kIndex == kCommonSchemes) {
    work(format);
  } else {
    constexpr SlabFormat kCommon = SlabFormat::of(common_scheme(kIndex));
    if constexpr (kFormats == Formats::common_or_any || kIndex + 1 < kCommonSchemes) {
      if (format.key != kCommon.key) return specialize<kFormats, kIndex + 1>(format, work);
    }
    work(kCommon);
  }
}

}  // namespace lanefold::gpu
