#include "backends/formats.h"

#include <algorithm>
#include <cmath>

#include "ops/noise.h"

namespace lanefold {
namespace {

class HeldRows final : public Codec {
 public:
  explicit HeldRows(std::vector<UnpackedRow> rows) : rows_(std::move(rows)) {}
  void unpack(int row, UnpackedRow& to) const override { to = rows_.at(row); }

 private:
  std::vector<UnpackedRow> rows_;
};

/// The codes that occur, from the lowest level to the highest.
std::vector<uint8_t> rising_codes(const Scheme& scheme) {
  std::vector<uint8_t> codes;
  for (int code = 0; code < (scheme.zero == 1 ? 3 : 1 << scheme.bits); ++code) {
    if (scheme.levels != Levels::e4m3 || (code & 0x7f) != 0x7f) codes.push_back(code);
  }
  std::ranges::stable_sort(codes, {}, [&](uint8_t code) { return level_of(scheme, code); });
  return codes;
}

/// Scales are up to twice `unit`, and offsets up to `range` times that.
void fill_scales(Random& random, float unit, float range, UnpackedRow& row) {
  const Scheme& scheme = row.scheme;
  const auto fill = [&](std::vector<float>& list, DType type, float size) {
    for (float& number : list) {
      number = random.below(40) == 0 ? 0 : round_to(type, size * (4 * open_unit_interval(random.bits()) - 2));
    }
  };
  if (scheme.nested) {
    for (std::vector<float>* list : {&row.scales, &row.offsets}) {
      for (float& integer : *list) integer = static_cast<float>(random.below(256) - 128);
    }
    fill(row.block_scales, DType::f16, unit / 128);
    fill(row.block_offsets, DType::f16, unit * range / 128);
  } else {
    fill(row.scales, scheme.scale_type, unit);
    fill(row.offsets, scheme.scale_type, unit * range);
  }
  if (scheme.row_scales) row.row_scale = (0.5F + open_unit_interval(random.bits())) * (scheme.group > 0 ? 1 : unit);
}

Format affine(int bits, int group, DType scale_type) {
  return {formatted("affine{}/{}/{}", bits, group, name_of(scale_type)),
          {.bits = bits, .group = group, .scale_type = scale_type, .offsets = true}};
}

}  // namespace

const std::vector<Format>& test_formats() {
  static const std::vector<Format> formats{
      {"Q4_0", kQ4},
      {"Q4_1", {.bits = 4, .offsets = true}},
      {"Q5_0", {.bits = 5, .zero = 16}},
      {"Q5_1", {.bits = 5, .offsets = true}},
      {"Q8_0", kQ8},
      {"Q2_K", {.bits = 2, .group = 16, .offsets = true, .nested = true}},
      {"Q3_K", {.bits = 3, .zero = 4, .group = 16, .nested = true}},
      {"Q4_K", kQ4K},
      {"Q5_K", {.bits = 5, .offsets = true, .nested = true}},
      {"Q6_K", kQ6K},
      {"IQ4_NL", {.levels = Levels::iq4}},
      {"IQ4_XS", {.levels = Levels::iq4, .nested = true}},
      {"MXFP4", {.levels = Levels::e2m1, .scale_type = DType::bf16}},
      {"nvfp4", {.levels = Levels::e2m1, .group = 16}},
      {"NVFP4 with row scales", {.levels = Levels::e2m1, .group = 16, .row_scales = true}},
      affine(2, 32, DType::bf16),
      affine(2, 128, DType::f16),
      affine(3, 64, DType::f32),
      affine(4, 64, DType::bf16),
      affine(4, 128, DType::f16),
      affine(5, 128, DType::bf16),
      affine(6, 32, DType::f32),
      affine(8, 64, DType::f16),
      {"mxfp8", {.bits = 8, .levels = Levels::e4m3, .scale_type = DType::bf16}},
      {"block FP8", kBlockFp8},
      {"TQ2_0", kBlockTernary},
      {"ternary", kTernary},
  };
  return formats;
}

const Format& format_with(const Scheme& scheme) {
  return test_formats().at(std::ranges::find(test_formats(), scheme, &Format::scheme) - test_formats().begin());
}

int width_for(const Scheme& scheme, int columns) {
  if (scheme.nested) return round_up(columns, kBlockColumns);
  return round_up(columns, scheme == kBlockFp8 || scheme.group == 0 ? 8 : scheme.group);
}

std::shared_ptr<const Codec> random_codec(Random& random, const Scheme& scheme, int rows, int columns,
                                          float deviation) {
  const std::vector<uint8_t> codes = rising_codes(scheme);
  const float range = level_of(scheme, codes.back()) - level_of(scheme, codes.front());
  std::vector<UnpackedRow> unpacked(rows, UnpackedRow(scheme, columns));
  for (UnpackedRow& row : unpacked) {
    const uint32_t stream = random.bits();
    for (int i = 0; i < columns; ++i) row.codes[i] = codes[(seeded_bits(stream, i) >> 16) % codes.size()];
    fill_scales(random, 2 * deviation / range, range / 2, row);
  }
  if (rows > 2) {
    std::ranges::fill(unpacked[1].codes, codes.back());
    std::ranges::fill(unpacked[2].codes, codes.front());
  }
  return std::make_shared<HeldRows>(std::move(unpacked));
}

}  // namespace lanefold
