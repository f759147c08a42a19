#include "backends/gpu/platform/sim/product.h"

#include <algorithm>

namespace lanefold::gpu::sim {
namespace {

/// The value of every 16-bit pattern.
std::vector<float> values_of(float (*widen_one)(uint16_t)) {
  std::vector<float> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = widen_one(static_cast<uint16_t>(bits));
  return values;
}

const std::vector<float> kF16Values = values_of(from_f16);
const std::vector<float> kBf16Values = values_of(from_bf16);

}  // namespace

void Product::multiply(DType type) {
  const float* value = (type == DType::bf16 ? kBf16Values : kF16Values).data();
  float columns[16][16];  // bᵀ, so that a row of the result is a sum of whole vectors
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) columns[k][row] = value[b[row][k]];
  }
  for (int row = 0; row < 16; ++row) {
    float sums[16] = {};
    for (int k = 0; k < 16; ++k) {
      const float factor = value[a[row][k]];
#pragma GCC unroll 16
      for (int column = 0; column < 16; ++column) sums[column] += factor * columns[k][column];
    }
    std::ranges::copy(sums, result[row]);
  }
  multiplied = true;
}

}  // namespace lanefold::gpu::sim
