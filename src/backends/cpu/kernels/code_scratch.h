#pragma once

// The forms that a quantised linear's input takes, and its scratch. None depends on the instruction set.

#include "backends/cpu/code_panels.h"
#include "backends/cpu/kernels/scratch.h"

namespace lanefold {

/// Any linear whose matrices are in code panels.
struct CodeLinear {
  explicit CodeLinear(const Linear& op) : linear(as_fused(op)) {}
  explicit CodeLinear(const FusedLinear& op) : linear(op) {}
  explicit CodeLinear(const BitLinear& op) : linear(op.linear), quantizes_rows(true) {}

  FusedLinear linear;
  bool quantizes_rows = false;  // with one scale for each, rather than one for each run
};

/// One run of one row, as `scale` times levels from -127 to 127.
struct IntegerRun {
  int8_t levels[kRunInputs];
  float scale;
  float sum;  // of the numbers that the levels stand for
  float half_sums[2];
};

/// The same levels as 16 high + low, each from -8 to 8. Sixteen products of these with bytes sum within 16 bits.
struct NibbleRun {
  int8_t planes[2][kRunInputs];  // low, high
};

struct FloatRun {
  float numbers[kRunInputs];
};

/// A linear's input in each form that its weights want. The others are null.
struct RunInputs {
  IntegerRun* integers = nullptr;
  NibbleRun* nibbles = nullptr;
  FloatRun* floats = nullptr;

  RunInputs operator+(ptrdiff_t runs) const {
    const auto moved = [&](auto* list) { return list != nullptr ? list + runs : nullptr; };
    return {moved(integers), moved(nibbles), moved(floats)};
  }
};

/// Whether a level, made non-negative, may take all of a byte.
constexpr bool has_wide_levels(int held_bits, Levels levels) { return held_bits == 8 || levels == Levels::iq4; }

struct CodeLinearScratch {
  /// Their totals for one panel take half of a 32 KiB L1.
  static constexpr int kBlockRows = 128;

  CodeLinearScratch(const CodeLinear& op, const Site& site, ScratchCursor& cursor)
      : inputs_are_shared(site.bucket.rows > kFewRows) {
    const Program& program = *site.program;
    const size_t runs = divide_up(program[op.linear.in].width, kRunInputs);
    const auto take = [&]<class Run>(Run*& list) {
      list = inputs_are_shared ? cursor.shared<Run>(runs * site.bucket.rows) : cursor.own<Run>(runs * site.bucket.rows);
    };
    const auto is_wide = [](const WeightPart& part) {
      return has_integer_levels(part) && has_wide_levels(part.format->scheme.held_bits(), part.format->scheme.levels);
    };
    const auto has_wide_part = [&](WeightId id) {
      return given(id) && std::ranges::any_of(program[id].parts, is_wide);
    };
    has_integer_levels(program[op.linear.projection.weight].parts.front()) ? take(inputs.integers)
                                                                           : take(inputs.floats);
    if (has_wide_part(op.linear.projection.weight) || has_wide_part(op.linear.up.weight)) take(inputs.nibbles);
    normed = cursor.own<uint16_t>(runs * kRunInputs);
    row = cursor.own<float>(runs * kRunInputs);
    totals = cursor.own<float>(std::min(site.bucket.rows, kBlockRows) * kPanelOutputs);
    up_totals = cursor.own<float>(std::min(site.bucket.rows, kBlockRows) * kPanelOutputs);
  }

  bool inputs_are_shared;  // as in LinearScratch
  RunInputs inputs;        // [block of rows][run][row]
  uint16_t* normed;        // one row
  float* row;
  float* totals;  // [row][kPanelOutputs]
  float* up_totals;
};

}  // namespace lanefold
