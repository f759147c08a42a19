#include "models/blocks/stream.h"

namespace lanefold {

void operator+=(Stream& x, const BlockOutput& output) {
  x.value = record(*x.program, FusedLinear{.in = output.value, .projection = output.projection, .residual = x.value});
}

void operator+=(Stream& x, const Stream& other) { x.value = record(*x.program, Add{x.value, other.value}); }

Norm load_norm(const Scope& weights, int size, const NormConfig& config) {
  return {weights.add(weights.gain(size)), config.epsilon, config.offset};
}

Projection load_projection(const Scope& weights, int outputs, int inputs, bool has_bias) {
  return {weights.add(weights.matrix(outputs, inputs)), has_bias ? weights.add(weights.bias(outputs)) : WeightId::none};
}

BlockInput rms_norm(const Stream& x, const Scope& weights, const NormConfig& config) {
  return {x.value, x.width(), load_norm(weights, x.width(), config)};
}

BlockInput layer_norm(const Stream& x, const Scope& weights, float epsilon) {
  const LayerNorm op{x.value, weights.add(weights.gain(x.width())), weights.add(weights.bias(x.width())), epsilon};
  return {record(*x.program, op, x.program->operand_type()), x.width()};
}

Stream rms_norm(const BlockOutput& output, const Scope& weights, const NormConfig& config) {
  Program& program = weights.program();
  const Stream result{&program, record(program, Linear{output.value, output.projection})};
  return {&program, record(program, RmsNorm{result.value, load_norm(weights, result.width(), config)})};
}

BlockInput add_and_rms_norm(Stream& x, const Stream& other, const Scope& weights, const NormConfig& config) {
  const FusedAddRmsNorm op{.in = other.value, .residual = x.value, .norm = load_norm(weights, x.width(), config)};
  const FusedAddRmsNorm recorded = record(*x.program, op, x.program->operand_type());
  x.value = recorded.sum;
  return {recorded.out, x.width()};
}

}  // namespace lanefold
