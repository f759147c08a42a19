#pragma once

#if defined(LANEFOLD_SIM_TARGET)
#include "backends/gpu/platform/sim/lanes.h"
#else
#include "backends/gpu/platform/hip/lanes.h"
#endif

namespace lanefold::gpu {

struct Operand {
  uint32_t pairs[FragmentLayout::kOperandNumbers / 2];
};
using Left = Operand;
using Right = Operand;

struct Sums {
  float at[FragmentLayout::kLaneNumbers] = {};
};

/// sums += a · bᵀ, where a lane's sums belong to its row of b. hip/matrix.h and sim/amd_instruction.h define it.
template <DType kType>
DEVICE void matrix_instruction(const Operand& a, const Operand& b, Sums& sums);

}  // namespace lanefold::gpu
