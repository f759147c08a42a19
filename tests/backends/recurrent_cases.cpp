// States have private layouts, so each is seen through the steps that follow.

#include <cmath>
#include <tuple>

#include "backends/cases.h"

namespace lanefold {
namespace {

/// Prompts and decodes, alone and mixed, in slots that are poisoned, reused, copied and gone back to.
std::vector<Batch> recurrent_steps() {
  std::vector<Batch> steps;
  const auto step = [&](std::initializer_list<std::tuple<int, int, int>> shares, std::vector<SlotCopy> copies = {}) {
    Batch& batch = steps.emplace_back();
    batch.slot_copies = std::move(copies);
    for (const auto& [slot, position, count] : shares) {
      batch.add_sequence(std::vector<TokenId>(count), position,
                         std::vector<int>(divide_up(position + count, kPageTokens)), slot);
    }
  };
  step({{1, 0, 1}});
  step({{1, 1, 1}, {2, 0, 11}, {0, 0, 2}});
  step({{2, 11, 1}, {0, 2, 1}, {1, 2, 1}}, {{2, 3}});
  step({{0, 3, 67}, {1, 0, 3}});
  step({{2, 11, 2}, {0, 70, 1}, {3, 11, 1}, {1, 3, 1}}, {{3, 2}});
  return steps;
}

/// Columns that start at an odd place of a wider row.
Columns add_columns(Program& program, int count) { return {program.input(count + 8), 3}; }

Case conv_case(DType type, int channels, int taps, bool bias) {
  Random random(channels);
  Case c{formatted("{} taps over {} channels", taps, channels), Program(type), recurrent_steps()};
  record(c.program,
         CausalConv{add_columns(c.program, channels), channels, taps, add_vector(c.program, random, channels * taps),
                    bias ? add_vector(c.program, random, channels) : WeightId::none});
  return c;
}

Case ssm_case(DType type, SsmScan op, bool gated) {
  Random random(op.state_size);
  Case c{formatted("{} heads of {} in {} groups, state {}", op.heads, op.head_size, op.groups, op.state_size),
         Program(type), recurrent_steps()};
  op.in = c.program.input(op.in_width());
  op.decay = add_decay(c.program, random, add_columns(c.program, op.heads), op.heads);
  op.skips = add_vector(c.program, random, op.heads, 1);
  if (gated) {
    record(c.program, SsmUpdate{op, add_columns(c.program, op.width())});
  } else {
    op.decay.least_step = 0.4F;
    op.decay.most_step = 1.5F;
    record(c.program, op);
  }
  return c;
}

Case delta_case(DType type, GatedDeltaRule op) {
  Random random(op.key_size);
  Case c{formatted("{} keys of {}, {} values of {}", op.key_heads, op.key_size, op.value_heads, op.value_size),
         Program(type), recurrent_steps()};
  c.may_be_refused = op.key_size > 128;
  op.in = c.program.input(op.in_width());
  op.decay = add_decay(c.program, random, add_columns(c.program, op.value_heads), op.value_heads);
  op.strengths = add_columns(c.program, op.value_heads);
  record(c.program, op);
  return c;
}

}  // namespace

Cases recurrent_cases(DType type) {
  // These ops are all f32, so the two operand types take different shapes.
  if (type == DType::f16) {
    return {conv_case(type, 600, 4, true), conv_case(type, 19, 1, false),
            ssm_case(type, {.heads = 4, .head_size = 19, .groups = 2, .state_size = 128}, true),
            delta_case(type, {.key_heads = 2, .key_size = 128, .value_heads = 4, .value_size = 7}),
            delta_case(type, {.key_heads = 1, .key_size = 131, .value_heads = 1, .value_size = 40})};
  }
  return {conv_case(type, 45, kMaxConvTaps, false), conv_case(type, 33, 2, true),
          ssm_case(type, {.heads = 2, .head_size = 5, .state_size = 275}, true),
          ssm_case(type, {.heads = 3, .head_size = 32, .groups = 3, .state_size = 13}, false),
          delta_case(type, {.key_heads = 2, .key_size = 37, .value_heads = 4, .value_size = 18, .tiled = true})};
}

}  // namespace lanefold
