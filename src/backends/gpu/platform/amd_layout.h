#pragma once

#include "base/portable.h"

namespace lanefold::gpu {

/// Which lane holds which number of a 16x16 tile on AMD. Lane l holds part of row l % 16, of an operand and of the sums
/// alike, and l / 16 says which part. An operand's part is kOperandNumbers consecutive columns.
template <int kLanes, int kHeld, bool kAlternating, bool kHasInstruction = true>
struct AmdLayout {
  static constexpr int kWaveLanes = kLanes;
  static constexpr int kLaneNumbers = 256 / kLanes;
  static constexpr int kLaneRows = 1;
  static constexpr int kRowLanes = kLanes / 16;
  static constexpr int kRowLaneStep = 16;
  static constexpr int kOperandNumbers = kHeld;
  static constexpr bool kSumsAlternate = kAlternating;  // one half-wave has the even columns and the other the odd
  static constexpr bool kMatrixInstruction = kHasInstruction;

  LANEFOLD_PORTABLE static constexpr int lane_row(int /*i*/) { return 0; }
  LANEFOLD_PORTABLE static constexpr int row(int lane, int /*lane_row*/) { return lane % 16; }
  LANEFOLD_PORTABLE static constexpr int column(int lane, int i) {
    return kAlternating ? 2 * i + lane / 16 : lane / 16 * kLaneNumbers + i;
  }
  LANEFOLD_PORTABLE static constexpr int operand_column(int lane, int i) { return lane / 16 * kHeld % 16 + i; }
  LANEFOLD_PORTABLE static constexpr int packed_place(int row, int column) {
    return (column / kHeld * 16 + row) * kHeld + column % kHeld;
  }
};

using Rdna3Layout = AmdLayout<32, 16, true>;
using Rdna4Layout = AmdLayout<32, 8, false>;
using CdnaLayout = AmdLayout<64, 4, false>;
/// For cards with no matrix instruction. A lane holds whole rows, so that it only has to fetch the other operand's.
template <int kLanes>
using PlainLayout = AmdLayout<kLanes, 16, false, false>;

}  // namespace lanefold::gpu
