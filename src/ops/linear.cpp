#include "ops/linear.h"

#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

std::vector<double> project(Reference& reference, const Projection& projection, std::span<const double> x) {
  const Weight& weight = reference.program()[projection.weight];
  const auto outputs = static_cast<size_t>(weight.rows());
  const std::vector<float> bias =
      given(projection.bias) ? reference.vector(projection.bias) : std::vector<float>(outputs);
  std::vector<double> result(reference.rows() * outputs);
  for (size_t output = 0; output < outputs; ++output) {
    const std::vector<double> weights = reference.matrix_row(projection.weight, static_cast<int>(output));
    for (int r = 0; r < reference.rows(); ++r) {
      const std::span<const double> row = x.subspan(r * weights.size(), weights.size());
      result[r * outputs + output] =
          std::transform_reduce(row.begin(), row.end(), weights.begin(), double{bias[output]});
    }
  }
  return result;
}

}  // namespace

ValueId check_linear(Program& program, std::string_view name, const FusedLinear& op, DType type, bool rounds_input) {
  const int outputs = program[op.projection.weight].rows();
  const int inputs = program[op.projection.weight].columns;
  program.expect(name, op.in, inputs, rounds_input ? DType::f32 : program.operand_type());
  program.expect(name, op.norm.weight, inputs, 1);
  program.expect(name, op.projection.bias, outputs, 1);
  program.expect(name, op.up.weight, outputs, inputs);
  program.expect(name, op.up.bias, outputs, 1);
  program.expect(name, op.residual, outputs, DType::f32);
  return program.output(op.out, outputs, type);
}

ValueId record(Program& program, Linear op, DType type) {
  op.out = check_linear(program, Linear::kName, as_fused(op), type, false);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const Linear& op) { evaluate(reference, as_fused(op)); }

ValueId record(Program& program, FusedLinear op, DType type) {
  op.out = check_linear(program, FusedLinear::kName, op, type, given(op.norm.weight));
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const FusedLinear& op) {
  std::vector<double> x(reference.all(op.in).begin(), reference.all(op.in).end());
  if (given(op.norm.weight)) apply_norm(reference, op.norm, x);
  reference.round_input(x, op.projection.weight);
  evaluate_product(reference, op, x);
}

void evaluate_product(Reference& reference, const FusedLinear& op, std::span<const double> x) {
  const std::vector<double> projected = project(reference, op.projection, x);
  const std::vector<double> up =
      given(op.up.weight) ? project(reference, op.up, x) : std::vector(projected.size(), 1.0);
  const std::span<double> out = reference.all(op.out);
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = activate(op.activation, projected[i]) * up[i] + (given(op.residual) ? reference.all(op.residual)[i] : 0);
  }
}

void expand(Program& program, const FusedLinear& op, Bucket /*bucket*/) {
  if (given(op.norm.weight)) {
    FusedLinear rest = op;
    rest.in = record(program, RmsNorm{op.in, op.norm}, program.operand_type());
    rest.norm = {};
    record(program, rest);
    return;
  }
  const bool gated = given(op.up.weight);
  const bool activates = op.activation != Activation::none || gated;
  const ValueId before_residual = given(op.residual) ? ValueId::none : op.out;
  ValueId result = record(program, Linear{op.in, op.projection, activates ? ValueId::none : before_residual, gated});
  if (activates) {
    const ValueId up = gated ? record(program, Linear{op.in, op.up, ValueId::none, true}) : ValueId::none;
    result = record(program, Activate{result, op.activation, up, before_residual});
  }
  if (given(op.residual)) record(program, Add{result, op.residual, op.out});
}

}  // namespace lanefold
