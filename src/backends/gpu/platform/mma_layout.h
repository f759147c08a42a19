#pragma once

#include "base/portable.h"

namespace lanefold::gpu {

/// Which lane holds which number of a 16x16 tile for NVIDIA's mma.sync, as the PTX manual gives it for m16n8k16.
/// The left operand and the accumulator are laid out alike.
struct MmaLayout {
  static constexpr int kWaveLanes = 32;
  static constexpr int kLaneNumbers = 8;
  static constexpr int kOperandNumbers = 8;
  static constexpr int kLaneRows = 2;     // the rows that a lane holds part of
  static constexpr int kRowLanes = 4;     // the lanes that share a row
  static constexpr int kRowLaneStep = 1;  // and how far apart they are

  /// Which of the lane's rows its i-th number is in.
  LANEFOLD_PORTABLE static constexpr int lane_row(int i) { return i / 2 % 2; }
  LANEFOLD_PORTABLE static constexpr int row(int lane, int lane_row) { return lane / 4 + 8 * lane_row; }
  LANEFOLD_PORTABLE static constexpr int column(int lane, int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; }
  LANEFOLD_PORTABLE static constexpr int operand_column(int lane, int i) { return column(lane, i); }

  /// Where a number lies in a packed tile, in which each lane's numbers are consecutive.
  LANEFOLD_PORTABLE static constexpr int packed_place(int row, int column) {
    return (row % 8 * 4 + column % 8 / 2) * 8 + column / 8 * 4 + row / 8 * 2 + column % 2;
  }
};

}  // namespace lanefold::gpu
