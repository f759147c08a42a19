#pragma once

// The 16x16x16 instruction of each AMD family.

#include "backends/gpu/platform/amd_matrix.h"

namespace lanefold::gpu {

#if defined(LANEFOLD_CDNA)
#define LANEFOLD_F16_PRODUCT(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define LANEFOLD_BF16_PRODUCT(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
#elif defined(__GFX12__)
#define LANEFOLD_F16_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define LANEFOLD_BF16_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#elif defined(__GFX11__)
#define LANEFOLD_F16_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define LANEFOLD_BF16_PRODUCT __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#endif

#if defined(LANEFOLD_F16_PRODUCT)
template <DType kType>
DEVICE void matrix_instruction(const Operand& a, const Operand& b, Sums& sums) {
  using Halves = _Float16 __attribute__((ext_vector_type(FragmentLayout::kOperandNumbers)));
  using Shorts = short __attribute__((ext_vector_type(FragmentLayout::kOperandNumbers)));
  using Floats = float __attribute__((ext_vector_type(FragmentLayout::kLaneNumbers)));
  Floats c = __builtin_bit_cast(Floats, sums);
  if constexpr (kType == DType::bf16) {
    c = LANEFOLD_BF16_PRODUCT(__builtin_bit_cast(Shorts, a), __builtin_bit_cast(Shorts, b), c);
  } else {
    c = LANEFOLD_F16_PRODUCT(__builtin_bit_cast(Halves, a), __builtin_bit_cast(Halves, b), c);
  }
#if !defined(LANEFOLD_CDNA)
  // Or the compiler may sink the instruction to where its result is used, and keep all its operands alive until then.
  asm volatile("" : "+v"(c));
#endif
  sums = __builtin_bit_cast(Sums, c);
}
#endif

}  // namespace lanefold::gpu
