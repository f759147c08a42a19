// What follows the products of any linear.
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_EPILOGUE_INL_H
#undef LANEFOLD_CPU_EPILOGUE_INL_H
#else
#define LANEFOLD_CPU_EPILOGUE_INL_H
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Some rows of some outputs. It starts at a panel's first output.
struct Block {
  int first_row;
  int rows;
  int first_output;
  int outputs;
};

/// Writes a block of the output. The rows of both totals are `stride` apart.
inline void finish(const FusedLinear& op, const CpuCall& call, const Block block, const float* totals,
                   const float* up_totals, size_t stride) {
  constexpr int kRowsAhead = 4;
  const size_t width = call.width(op.out);
  const Numbers out(call, op.out, block.first_row);
  const std::byte* out_bytes = call.row<std::byte>(op.out, block.first_row);
  const size_t out_size = size_of((*call.program)[op.out].type);
  const float* residual = call.row(op.residual, block.first_row);
  const float* bias = call.vector(op.projection.bias);
  const float* up_bias = call.vector(op.up.bias);
  for (int r = 0; r < block.rows; ++r) {
    const size_t first = r * width + block.first_output;
    // The rows are too far apart for the hardware to guess the next.
    for (int i = 0; i < block.outputs && r + kRowsAhead < block.rows; i += kCacheLine / sizeof(float)) {
      hwy::Prefetch(out_bytes + (first + kRowsAhead * width + i) * out_size);
      if (residual != nullptr) hwy::Prefetch(residual + first + kRowsAhead * width + i);
    }
    for_each_piece(block.outputs, [&](Piece piece) HWY_ATTR {
      const auto projected = [&](const float* from, const float* added) HWY_ATTR {
        const Floats sums = hn::Load(kFloats, from + r * stride + piece.first);
        return added != nullptr ? sums + Numbers(added + block.first_output)[piece] : sums;
      };
      Floats result = activate(op.activation, projected(totals, bias));
      if (given(op.up.weight)) result *= projected(up_totals, up_bias);
      if (residual != nullptr) result += Numbers(residual + first)[piece];
      (out + first).store(piece, result);
    });
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
