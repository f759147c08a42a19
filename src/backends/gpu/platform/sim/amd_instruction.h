#pragma once

// AMD's matrix instructions for the host. Their layouts come from sim/targets.h, not from what the kernels believe.

#include <cstring>

#include "backends/gpu/platform/amd_matrix.h"
#include "backends/gpu/platform/sim/product.h"

namespace lanefold::gpu {

template <DType kType>
[[gnu::noinline]] inline void matrix_instruction(const Operand& a, const Operand& b, Sums& sums) {
  const int r = detail::lane() % 16;
  const int part = detail::lane() / 16;
  sim::Product& whole = sim::Product::of_wave();
  uint16_t* a_place = &whole.a[r][sim::Target::first_operand_column(part)];
  uint16_t* b_place = &whole.b[r][sim::Target::first_operand_column(part)];
  std::memcpy(a_place, &a, sizeof a);
  std::memcpy(b_place, &b, sizeof b);
  whole.meet_and_multiply(kType);
  sim::require(std::memcmp(a_place, &a, sizeof a) == 0 && std::memcmp(b_place, &b, sizeof b) == 0,
               "two lanes gave a matrix instruction different numbers for one place");
  for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i)
    sums.at[i] += whole.result[sim::Target::result_row(part, i)][r];
}

}  // namespace lanefold::gpu
