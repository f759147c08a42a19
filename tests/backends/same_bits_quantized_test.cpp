// A row of a quantised linear does not depend on the rows beside it.

#include <algorithm>
#include <cmath>

#include "backends/devices.h"
#include "backends/formats.h"
#include "backends/linear_case.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

/// Every step takes the last rows of the longest, so that a row also moves within its tile.
void expect_steps_agree(Target target, DType type, const LinearShape& shape) {
  Case c = linear_case(type, shape);
  const Operands operands = operands_of(c.program.ops().front());
  const ValueId out = c.program.pin(*operands.writes.begin());
  const std::vector<float> x = Random(1).numbers(c.steps.front().rows.size() * shape.inputs);
  std::vector<float> longest;
  std::unique_ptr<Plan> plan;
  for (const Batch& step : c.steps) {
    if (target.device.kind == BackendKind::cpu || plan == nullptr) {
      if (target.device.kind == BackendKind::cpu) target.device.units = 1 + target.device.units % 3;
      plan = must(Plan::load(must(bind_program(c.program, target, limits_for(c.steps)))));
    }
    must(plan->poison());
    must(plan->write(*operands.reads.begin(), std::span(x).last(step.rows.size() * shape.inputs)));
    must(plan->run(step));
    const std::vector<float> result = must(plan->read(out, static_cast<int>(step.rows.size())));
    if (longest.empty()) longest = result;
    const auto same = [](float a, float b) {
      return std::isfinite(a) && std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
    };
    EXPECT_TRUE(std::ranges::equal(result, std::span(longest).last(result.size()), same))
        << c.name << ", operands " << name_of(type) << ": " << step.rows.size() << " rows differ from "
        << c.steps.front().rows.size();
  }
}

TEST_P(SameBits, InEveryFormat) {
  size_t turn = 0;
  for (const auto& [name, scheme] : test_formats()) {
    expect_steps_agree(target(), kOperandTypes[turn % 2],
                       {.outputs = 35,
                        .inputs = width_for(scheme, 552),
                        .row_counts = {67, 1, 3, 12, 20},
                        .norm = turn % 4 < 2,
                        .storages = {{.scheme = scheme}}});
    ++turn;
  }
}

TEST_P(SameBits, InEveryBucketOfALongQuantizedRow) {
  for (const bool bitlinear : {false, true}) {
    expect_steps_agree(target(), bitlinear ? DType::bf16 : DType::f16,
                       {.outputs = 19,
                        .inputs = 4352,
                        .row_counts = {simulated() ? 130 : 553, 1, 2, 4, 7, 16, 17, 33, 65},
                        .norm = true,
                        .activation = Activation::silu,
                        .up = !bitlinear,
                        .storages = {{.scheme = bitlinear ? kTernary : kQ4K}},
                        .bitlinear = bitlinear});
  }
}

}  // namespace
}  // namespace lanefold
