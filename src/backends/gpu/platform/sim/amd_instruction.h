#pragma once

// AMD's matrix instructions for the host. Their layouts come from sim/targets.h, not from what the kernels believe.

#include "backends/gpu/platform/amd_matrix.h"
#include "backends/gpu/platform/sim/product.h"

namespace lanefold::gpu {

template <DType kType>
[[gnu::noinline]] inline void matrix_instruction(const Operand& a, const Operand& b, Sums& sums) {
  const int r = detail::lane() % 16;
  const int part = detail::lane() / 16;
  sim::Product& whole = sim::Product::of_wave();
  const auto for_each_held = [&](auto visit) {
    for (int k = 0; k < FragmentLayout::kOperandNumbers; ++k) {
      const auto number = [&](const Operand& operand) {
        return from_half(kType, static_cast<uint16_t>(operand.pairs[k / 2] >> k % 2 * 16));
      };
      visit(sim::Target::operand_column(part, k), number(a), number(b));
    }
  };
  for_each_held([&](int column, float from_a, float from_b) {
    whole.a[r][column] = from_a;
    whole.b[r][column] = from_b;
  });
  sync_wave();
  if constexpr (sim::Target::operand_column(1, 0) == 0) {
    bool agree = true;
    for_each_held([&](int column, float from_a, float from_b) {
      agree &= std::bit_cast<uint32_t>(whole.a[r][column]) == std::bit_cast<uint32_t>(from_a) &&
               std::bit_cast<uint32_t>(whole.b[r][column]) == std::bit_cast<uint32_t>(from_b);
    });
    sim::require(agree, "the two halves of a wave gave a matrix instruction different operands");
  }
  for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) sums.at[i] += whole.at(sim::Target::result_row(part, i), r);
}

}  // namespace lanefold::gpu
