#include "checkpoint/format.h"

#include <algorithm>

namespace lanefold {

UnpackedRow::UnpackedRow(const Scheme& of, int columns)
    : scheme(of),
      codes(columns),
      scales(of.group > 0 ? divide_up(columns, of.group) : 0),
      offsets(of.offsets ? scales.size() : 0),
      block_scales(of.nested ? divide_up(columns, kBlockColumns) : 0),
      block_offsets(of.offsets ? block_scales.size() : 0) {}

void UnpackedRow::evaluate(std::span<float> weights) const {
  const size_t group = scheme.group > 0 ? scheme.group : codes.size();
  const auto entry = [](const std::vector<float>& list, size_t i, float absent) {
    return list.empty() ? absent : list[i];
  };
  for (size_t first = 0; first < codes.size(); first += group) {
    const float scale = entry(block_scales, first / kBlockColumns, 1) * entry(scales, first / group, 1);
    const float offset = entry(block_offsets, first / kBlockColumns, 1) * entry(offsets, first / group, 0);
    for (size_t i = first; i < std::min(first + group, codes.size()); ++i) {
      weights[i] = row_scale * (level_of(scheme, codes[i]) * scale + offset);
    }
  }
}

}  // namespace lanefold
