#include "checkpoint/quantized/grouped_codec.h"

#include <limits>

#include "checkpoint/packing.h"

namespace lanefold {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

bool is_e4m3_nan(uint8_t code) { return (code & 0x7f) == 0x7f; }

void unpack_codes(const uint8_t* from, UnpackedRow& to) {
  switch (to.scheme.bits) {
    case 2: return unpack_bit_stream<2>(from, to.codes);
    case 3: return unpack_bit_stream<3>(from, to.codes);
    case 4: return unpack_bit_stream<4>(from, to.codes);
    case 5: return unpack_bit_stream<5>(from, to.codes);
    case 6: return unpack_bit_stream<6>(from, to.codes);
    default: return unpack_bit_stream<8>(from, to.codes);
  }
}

void widen_byte_scales(const uint8_t* from, UnpackedRow& to) {
  const int halving = to.scheme.levels == Levels::e2m1 ? 1 : 0;  // since those levels are doubled
  const float factor = power_of_two(-halving);
  for (size_t i = 0; i < to.scales.size(); ++i) {
    if (to.scheme.group == 16) {
      to.scales[i] = is_e4m3_nan(from[i]) ? kNan : from_e4m3(from[i]) * factor;
    } else {
      to.scales[i] = from[i] == 0xff ? kNan : power_of_two(from[i] - 127 - halving);
    }
  }
}

/// Kernels expect no NaN among the codes, so the damage moves to a scale, where it still spoils the row's sum.
void move_nans_to_scale(UnpackedRow& row) {
  uint8_t largest = 0;
  for (const uint8_t code : row.codes) largest = std::max<uint8_t>(largest, code & 0x7f);
  if (!is_e4m3_nan(largest)) return;
  std::ranges::replace_if(row.codes, is_e4m3_nan, 0);
  row.scales.front() = kNan;
}

}  // namespace

void GroupedCodec::unpack(int row, UnpackedRow& to) const {
  const auto& [codes, scales, offsets, matrix_scale, rows_per_scale, rows_per_matrix] = stored_;
  unpack_codes(as_numbers(stored_rows(codes, row)), to);
  const int scales_before = row / rows_per_matrix * divide_up(rows_per_matrix, rows_per_scale);
  const std::span<const std::byte> row_scales =
      stored_rows(scales, scales_before + row % rows_per_matrix / rows_per_scale);
  if (scales.type) {
    widen(*scales.type, row_scales.data(), to.scales);
  } else {
    widen_byte_scales(as_numbers(row_scales), to);
  }
  if (offsets) widen(*offsets->type, stored_rows(*offsets, row).data(), to.offsets);
  if (matrix_scale) to.row_scale = scalar_of(*matrix_scale);
  if (to.scheme.levels == Levels::e4m3) move_nans_to_scale(to);
}

void GroupedCodec::release(int first, int count) const {
  release_rows(stored_.codes, first, count);
  if (stored_.rows_per_scale == 1) release_rows(stored_.scales, first, count);
  if (stored_.offsets) release_rows(*stored_.offsets, first, count);
}

}  // namespace lanefold
