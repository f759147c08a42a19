#pragma once

// cuda/matrix.h for AMD. HIP and sim share all of it but matrix_instruction().

#include "backends/gpu/platform/amd_fragments.h"
#include "backends/gpu/platform/hints.h"

namespace lanefold::gpu {

namespace detail {

DEVICE int lane() { return thread_index() & (kWaveLanes - 1); }
/// For addresses in a shuffled tile. They are so many that keeping them all through a loop would spill registers.
DEVICE int fresh_lane() { return pinned(thread_index()) & (kWaveLanes - 1); }

/// This lane's part of an operand. `at(row, column)` is consecutive for at least 8 columns from a multiple of 8.
template <class Address>
DEVICE Operand load_operand(Address at, int own_lane) {
  constexpr int kRun = FragmentLayout::kOperandNumbers < 8 ? FragmentLayout::kOperandNumbers : 8;
  Operand operand;
  UNROLL
  for (int k = 0; k < FragmentLayout::kOperandNumbers; k += kRun) {
    const uint16_t* run = at(own_lane % 16, FragmentLayout::operand_column(own_lane, k));
    __builtin_memcpy(&operand.pairs[k / 2], __builtin_assume_aligned(run, 2 * kRun), 2 * size_t{kRun});
  }
  return operand;
}

/// Each sum takes its 16 products in order. The pairs move down at each turn, since registers cannot be indexed, and
/// unrolling the loop would make kernels eight times as long.
template <DType kType>
DEVICE void multiply_add_plainly(Sums& sums, Left left, Right right) {
  constexpr int kPairs = FragmentLayout::kOperandNumbers / 2;
  const auto low = [](uint32_t pair) { return from_half(kType, static_cast<uint16_t>(pair)); };
  NO_UNROLL
  for (int turn = 0; turn < kPairs; ++turn) {
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
      const uint32_t other = exchange(right.pairs[0], lane() % 16 ^ FragmentLayout::column(lane(), i));
      sums.at[i] = __builtin_fmaf(low(left.pairs[0]), low(other), sums.at[i]);
      sums.at[i] = __builtin_fmaf(low(left.pairs[0] >> 16), low(other >> 16), sums.at[i]);
    }
    UNROLL
    for (int k = 1; k < kPairs; ++k) {
      left.pairs[k - 1] = left.pairs[k];
      right.pairs[k - 1] = right.pairs[k];
    }
  }
}

}  // namespace detail

DEVICE Left load_packed_left(const uint16_t* tile) {
  return detail::load_operand([&](int r, int c) { return tile + FragmentLayout::packed_place(r, c); }, detail::lane());
}

template <class Tile>
DEVICE Left load_left(const Tile& tile, int row, int column) {
  return detail::load_operand([&](int r, int c) { return tile.at(row + r, column + c); }, detail::fresh_lane());
}

template <class Tile>
DEVICE Right load_right(const Tile& tile, int row, int column) {
  return load_left(tile, row, column);
}

template <class Tile>
DEVICE Right load_right_transposed(const Tile& tile, int row, int column) {
  const int lane = detail::fresh_lane();
  row += FragmentLayout::operand_column(lane, 0);
  column += lane % 16;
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
      const uint32_t own = to_halves(kType, pinned(sums.at[k]), 0);
      const uint32_t other = exchange(own, 16);
      left.pairs[k] = pinned(part == 0 ? own | other << 16 : other | own << 16);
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

template <DType kType, class Tile>
DEVICE void multiply_add_narrow(Sums& sums, const Left& left, const Tile& tile, int column) {
  multiply_add<kType>(sums, left, load_right(tile, 0, column));
}

}  // namespace lanefold::gpu
