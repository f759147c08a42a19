#include "ops/derived_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace lanefold {
namespace {

/// Rounds each group to the nearest of its levels.
class Quantizer : public Codec {
 public:
  explicit Quantizer(Weight dense) : dense_(std::move(dense)) {}

  void unpack(int row, UnpackedRow& to) const override {
    std::vector<float> numbers(dense_.columns);
    dense_.read_rows(row, 1, DType::f32, reinterpret_cast<std::byte*>(numbers.data()));
    for (size_t group = 0; group < to.scales.size(); ++group) {
      const std::span<const float, kGroup> from(&numbers[group * kGroup], kGroup);
      const Grid grid = grid_for(from, to.scheme);
      to.scales[group] = round_to(DType::f16, grid.step);
      if (to.scheme.offsets) to.offsets[group] = round_to(DType::f16, grid.least);
      encode(from, grid, to.scheme, &to.codes[group * kGroup]);
    }
  }

  void release(int first, int count) const override { dense_.release_rows(first, count); }

 private:
  static constexpr size_t kGroup = 32;

  struct Grid {
    float step = 0;
    float least = 0;  // with offsets
  };

  /// Joins the halves again and again, which vectorises.
  template <size_t kCount>
  static float fold(std::span<const float, kCount> numbers, auto join) {
    if constexpr (kCount == 1) {
      return numbers[0];
    } else {
      std::array<float, kCount / 2> joined{};
      for (size_t i = 0; i < joined.size(); ++i) joined[i] = join(numbers[i], numbers[i + joined.size()]);
      return fold(std::span<const float, kCount / 2>(joined), join);
    }
  }

  static Grid grid_for(std::span<const float, kGroup> numbers, const Scheme& scheme) {
    const float least = fold(numbers, [](float a, float b) { return std::min(a, b); });
    const float most = fold(numbers, [](float a, float b) { return std::max(a, b); });
    // A number that is not finite spoils the scale, and so is not lost.
    if (const float sum = fold(numbers, std::plus()); !std::isfinite(sum)) return {sum};
    if (scheme.offsets) return {(most - least) / static_cast<float>((1 << scheme.bits) - 1), least};
    const float reach = std::max(most, -least);
    if (scheme.bits == 8) return {reach / 127};
    // The negative levels go one further than the positive, so the first of the largest numbers gets the lowest.
    float largest = most > -least ? most : least;
    if (most == -least) largest = *std::ranges::find(numbers, reach, [](float number) { return std::abs(number); });
    return {largest / static_cast<float>(-scheme.zero)};
  }

  static void encode(std::span<const float, kGroup> numbers, Grid grid, const Scheme& scheme, uint8_t* codes) {
    if (!std::isnormal(grid.step)) {
      std::fill_n(codes, kGroup, scheme.zero);
      return;
    }
    const float inverse = 1 / grid.step;
    if (scheme.bits == 8) {
      for (size_t i = 0; i < kGroup; ++i) {
        const float level = numbers[i] * inverse;
        codes[i] = static_cast<int>(level + std::copysign(kJustBelowHalf, level)) + 128;  // ties go away from zero
      }
      return;
    }
    const float shift = static_cast<float>(scheme.zero) + 0.5F;
    const int highest = (1 << scheme.bits) - 1;
    for (size_t i = 0; i < kGroup; ++i) {
      codes[i] = std::min(static_cast<int>((numbers[i] - grid.least) * inverse + shift), highest);
    }
  }

  static constexpr float kJustBelowHalf = 0.49999997F;

  Weight dense_;
};

class RowSlice : public Codec {
 public:
  RowSlice(std::shared_ptr<const Codec> whole, int first) : whole_(std::move(whole)), first_(first) {}

  void unpack(int row, UnpackedRow& to) const override { whole_->unpack(first_ + row, to); }
  void release(int first, int count) const override { whole_->release(first_ + first, count); }

 private:
  std::shared_ptr<const Codec> whole_;
  int first_;
};

class ColumnSlice : public Codec {
 public:
  ColumnSlice(std::shared_ptr<const Codec> whole, int columns, int first)
      : whole_(std::move(whole)), columns_(columns), first_(first) {}

  void unpack(int row, UnpackedRow& to) const override {
    UnpackedRow whole(to.scheme, columns_);
    whole_->unpack(row, whole);
    const auto cut = [&](const auto& from, auto& part) {
      std::copy_n(from.begin() + from.size() * first_ / columns_, part.size(), part.begin());
    };
    cut(whole.codes, to.codes);
    cut(whole.scales, to.scales);
    cut(whole.offsets, to.offsets);
    cut(whole.block_scales, to.block_scales);
    cut(whole.block_offsets, to.block_offsets);
    to.row_scale = whole.row_scale;
  }

  void release(int first, int count) const override { whole_->release(first, count); }

 private:
  std::shared_ptr<const Codec> whole_;
  int columns_;
  int first_;
};

class SplitPairs : public Codec {
 public:
  SplitPairs(std::shared_ptr<const Codec> paired, int head_size) : paired_(std::move(paired)), head_size_(head_size) {}

  void unpack(int row, UnpackedRow& to) const override {
    const int place = row % head_size_;
    const int pairs = head_size_ / 2;
    paired_->unpack(row - place + place % pairs * 2 + place / pairs, to);
  }

  void release(int first, int count) const override {
    const int begin = first - first % head_size_;
    paired_->release(begin, round_up(first + count, head_size_) - begin);
  }

 private:
  std::shared_ptr<const Codec> paired_;
  int head_size_;
};

class EveryOtherRun : public Codec {
 public:
  EveryOtherRun(std::shared_ptr<const Codec> all, int run) : all_(std::move(all)), run_(run) {}

  void unpack(int row, UnpackedRow& to) const override { all_->unpack(place_of(row), to); }
  void release(int first, int count) const override {
    all_->release(place_of(first), place_of(first + count - 1) + 1 - place_of(first));
  }

 private:
  int place_of(int row) const { return row + row / run_ * run_; }

  std::shared_ptr<const Codec> all_;
  int run_;
};

WeightPart slice_part(WeightPart part, int first, int count) {
  part.rows = count;
  if (part.source == WeightPart::Source::seeded) {
    part.seed += first;
  } else if (part.codec) {
    part.codec = std::make_shared<RowSlice>(part.codec, first);
  } else {
    part.data += first * part.row_stride * size_of(part.type);
  }
  return part;
}

}  // namespace

Weight quantize(const Weight& dense, const Format& format) {
  return {{{.name = dense.name(), .rows = dense.rows(), .format = format, .codec = std::make_shared<Quantizer>(dense)}},
          dense.columns};
}

Weight slice_rows(const Weight& weight, int first, int count) {
  Weight slice{.columns = weight.columns};
  for (const WeightPart& part : weight.parts) {
    const int begin = std::max(first, 0);
    const int end = std::min(first + count, part.rows);
    if (begin < end) slice.parts.push_back(slice_part(part, begin, end - begin));
    first -= part.rows;
  }
  return slice;
}

Weight slice_columns(const Weight& weight, int first, int count) {
  WeightPart part = weight.parts.front();
  if (part.codec) part.codec = std::make_shared<ColumnSlice>(part.codec, weight.columns, first);
  if (part.data != nullptr) part.data += first * part.column_stride * size_of(part.type);
  return {{std::move(part)}, count};
}

std::pair<Weight, Weight> deal_rows(const Weight& weight, int run) {
  const auto hand = [&](int first) {
    Weight dealt = slice_rows(weight, first, weight.rows() / 2);
    if (auto& codec = dealt.parts.front().codec) {
      codec = std::make_shared<EveryOtherRun>(codec, run);
      return dealt;
    }
    dealt.parts.clear();
    for (; first < weight.rows(); first += 2 * run) dealt.parts.push_back(slice_part(weight.parts.front(), first, run));
    return dealt;
  };
  return {hand(0), hand(run)};
}

Weight split_pairs(const Weight& weight, int head_size) {
  Weight split = weight;
  if (auto& codec = split.parts.front().codec) {
    codec = std::make_shared<SplitPairs>(codec, head_size);
    return split;
  }
  split.parts.clear();
  for (int head = 0; head < weight.rows(); head += head_size) {
    for (const int member : {0, 1}) {
      split.parts.push_back(slice_part(weight.parts.front(), head + member, head_size / 2));
      split.parts.back().row_stride *= 2;
    }
  }
  return split;
}

}  // namespace lanefold
