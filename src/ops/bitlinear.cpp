#include "ops/bitlinear.h"

#include <algorithm>
#include <cmath>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

void quantize_rows(std::span<double> x, size_t width) {
  for (size_t first = 0; first < x.size(); first += width) {
    const std::span<double> row = x.subspan(first, width);
    double largest = kLeastRowMagnitude;
    for (const double number : row) largest = std::max(largest, std::abs(number));
    const double factor = 127 / largest;
    for (double& number : row) number = std::nearbyint(number * factor) / factor;
  }
}

}  // namespace

ValueId record(Program& program, QuantizeRows op) {
  program.expect(QuantizeRows::kName, op.in, program[op.in].width, DType::f32);
  op.out = program.output(op.out, program[op.in].width, program.operand_type());
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const QuantizeRows& op) {
  std::ranges::copy(reference.all(op.in), reference.all(op.out).begin());
  quantize_rows(reference.all(op.out), reference.program()[op.in].width);
}

ValueId record(Program& program, BitLinear op, DType type) {
  op.linear.out = check_linear(program, BitLinear::kName, op.linear, type, true);
  program.append(op);
  return op.linear.out;
}

void evaluate(Reference& reference, const BitLinear& op) {
  const FusedLinear& linear = op.linear;
  std::vector<double> x(reference.all(linear.in).begin(), reference.all(linear.in).end());
  if (given(linear.norm.weight)) apply_norm(reference, linear.norm, x);
  quantize_rows(x, reference.program()[linear.in].width);
  evaluate_product(reference, linear, x);
}

void expand(Program& program, const BitLinear& op, Bucket /*bucket*/) {
  FusedLinear rest = op.linear;
  if (given(rest.norm.weight)) rest.in = record(program, RmsNorm{rest.in, rest.norm});
  rest.in = record(program, QuantizeRows{rest.in});
  rest.norm = {};
  record(program, rest);
}

}  // namespace lanefold
