#pragma once

// cuda/matrix.h for AMD. HIP and sim share all of it but matrix_instruction().

#include "backends/gpu/platform/amd_fragments.h"

namespace lanefold::gpu {

namespace detail {

DEVICE int lane() { return thread_index() & (kWaveLanes - 1); }

/// This lane's part of an operand. `at(row, column)` is consecutive for at least 8 columns from a multiple of 8.
template <class Address>
DEVICE Operand load_operand(Address at) {
  constexpr int kRun = FragmentLayout::kOperandNumbers < 8 ? FragmentLayout::kOperandNumbers : 8;
  Operand operand;
  UNROLL
  for (int k = 0; k < FragmentLayout::kOperandNumbers; k += kRun) {
    const uint16_t* run = at(lane() % 16, FragmentLayout::first_operand_column(lane()) + k);
    __builtin_memcpy(&operand.pairs[k / 2], __builtin_assume_aligned(run, 2 * kRun), 2 * size_t{kRun});
  }
  return operand;
}

/// Each sum takes its 16 products in order.
template <DType kType>
DEVICE void multiply_add_plainly(Sums& sums, const Left& left, const Right& right) {
  const auto low = [](uint32_t pair) { return from_half(kType, static_cast<uint16_t>(pair)); };
  UNROLL
  for (int k = 0; k < FragmentLayout::kOperandNumbers / 2; ++k) {
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
      const uint32_t other = exchange(right.pairs[k], lane() % 16 ^ FragmentLayout::column(lane(), i));
      sums.at[i] = __builtin_fmaf(low(left.pairs[k]), low(other), sums.at[i]);
      sums.at[i] = __builtin_fmaf(low(left.pairs[k] >> 16), low(other >> 16), sums.at[i]);
    }
  }
}

}  // namespace detail

DEVICE Left load_packed_left(const uint16_t* tile) {
  return detail::load_operand([&](int r, int c) { return tile + FragmentLayout::packed_place(r, c); });
}

template <class Tile>
DEVICE Left load_left(const Tile& tile, int row, int column) {
  return detail::load_operand([&](int r, int c) { return tile.at(row + r, column + c); });
}

template <class Tile>
DEVICE Right load_right(const Tile& tile, int row, int column) {
  return load_left(tile, row, column);
}

template <class Tile>
DEVICE Right load_right_transposed(const Tile& tile, int row, int column) {
  row += FragmentLayout::first_operand_column(detail::lane());
  column += detail::lane() % 16;
  Right right;
  UNROLL
  for (int k = 0; k < FragmentLayout::kOperandNumbers; k += 2) {
    right.pairs[k / 2] = *tile.at(row + k, column) | uint32_t{*tile.at(row + k + 1, column)} << 16;
  }
  return right;
}

template <DType kType>
DEVICE Left to_left(const Sums& sums) {
  constexpr int kOwnPairs = FragmentLayout::kLaneNumbers / 2;
  const int part = detail::lane() / 16;
  Left left;
  UNROLL
  for (int k = 0; k < FragmentLayout::kOperandNumbers / 2; ++k) {
    if constexpr (FragmentLayout::kSumsAlternate) {
      const float other = exchange(sums.at[k], 16);
      left.pairs[k] = part == 0 ? to_halves(kType, sums.at[k], other) : to_halves(kType, other, sums.at[k]);
    } else {
      left.pairs[k] = to_halves(kType, sums.at[k % kOwnPairs * 2], sums.at[k % kOwnPairs * 2 + 1]);
      if constexpr (!FragmentLayout::kMatrixInstruction)
        left.pairs[k] = exchange_in_wave(left.pairs[k], (part ^ k / kOwnPairs) * 16);
    }
  }
  return left;
}

/// The instruction leaves a lane the sums of one row of its second operand, so `left` goes second.
template <DType kType>
DEVICE void multiply_add(Sums& sums, const Left& left, const Right& right) {
  if constexpr (FragmentLayout::kMatrixInstruction) {
    matrix_instruction<kType>(right, left, sums);
  } else {
    detail::multiply_add_plainly<kType>(sums, left, right);
  }
}

}  // namespace lanefold::gpu
