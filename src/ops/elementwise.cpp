#include "ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

template <class Elementwise>
ValueId record_elementwise(Program& program, Elementwise op, DType type) {
  const int width = program[op.in].width;
  for (const ValueId input : op.operands().reads) program.expect(Elementwise::kName, input, width, DType::f32);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op.out;
}

}  // namespace

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::relu: return std::max(x, 0.0);
    case Activation::relu_squared: return std::max(x, 0.0) * x;
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::quick_gelu: return x / (1 + std::exp(-1.702 * x));
  }
  __builtin_unreachable();
}

ValueId record(Program& program, Add op, DType type) { return record_elementwise(program, op, type); }
ValueId record(Program& program, Activate op, DType type) { return record_elementwise(program, op, type); }
ValueId record(Program& program, SoftCap op) { return record_elementwise(program, op, DType::f32); }

ValueId record(Program& program, Scale op, DType type) {
  program.expect(Scale::kName, op.factor, 1, 1);
  return record_elementwise(program, op, type);
}

void apply_gate(Reference& reference, Columns gate, int r, std::span<double> x) {
  std::ranges::transform(x, reference.row(gate, r), x.begin(),
                         [](double number, double opening) { return number * activate(Activation::silu, opening); });
}

void evaluate(Reference& reference, const Scale& op) {
  const std::span<double> out = reference.all(op.out);
  const double factor = reference.vector(op.factor).front();
  std::ranges::transform(reference.all(op.in), out.begin(), [&](double x) { return x * factor; });
  if (given(op.addend)) std::ranges::transform(out, reference.all(op.addend), out.begin(), std::plus());
}

void evaluate(Reference& reference, const Add& op) {
  std::ranges::transform(reference.all(op.in), reference.all(op.other), reference.all(op.out).begin(), std::plus());
}

void evaluate(Reference& reference, const Activate& op) {
  const std::span<double> out = reference.all(op.out);
  std::ranges::transform(reference.all(op.in), out.begin(), [&](double x) { return activate(op.activation, x); });
  if (given(op.up)) std::ranges::transform(out, reference.all(op.up), out.begin(), std::multiplies());
}

void evaluate(Reference& reference, const SoftCap& op) {
  std::ranges::transform(reference.all(op.in), reference.all(op.out).begin(),
                         [&](double x) { return op.cap * std::tanh(x / op.cap); });
}

}  // namespace lanefold
