#include "models/blocks/stream.h"

namespace lanefold {

DType input_type(Recorder& recorder, const LastLinear& last) {
  const bool rounds_input = given(last.norm.weight) || recorder.quantizes_input(last.projection);
  return rounds_input ? DType::f32 : recorder.program().operand_type();
}

void operator+=(Stream& x, const BlockOutput& output) {
  const auto& [projection, norm] = output.last;
  x.value = x.recorder->linear({.in = output.value, .norm = norm, .projection = projection, .residual = x.value});
}

void operator+=(Stream& x, const Stream& other) { x.value = record(x.program(), Add{x.value, other.value}); }

Norm load_norm(const Scope& weights, int size, const NormConfig& config) {
  const float offset = weights.recorder().source().norms_hold_offsets ? 0 : config.offset;
  return {weights.add(weights.gain(size)), config.epsilon, offset};
}

Projection load_projection(const Scope& weights, int outputs, int inputs, bool has_bias) {
  return {weights.add(weights.matrix(outputs, inputs)), has_bias ? weights.add(weights.bias(outputs)) : WeightId::none};
}

BlockInput rms_norm(const Stream& x, const Scope& weights, const NormConfig& config) {
  return {x.value, x.width(), load_norm(weights, x.width(), config)};
}

BlockInput layer_norm(const Stream& x, const Scope& weights, float epsilon) {
  const LayerNorm op{x.value, weights.add(weights.gain(x.width())), weights.add(weights.bias(x.width())), epsilon};
  return {record(x.program(), op, x.program().operand_type()), x.width()};
}

Norm scaled_norm(const Weight& gain, float factor, float epsilon, const Scope& weights) {
  return {weights.add(gain, [factor](float number) { return number * factor; }), epsilon};
}

BlockInput as_input(const Stream& x) {
  return {record(x.program(), Slice{x.value, 0, x.width()}, x.program().operand_type()), x.width()};
}

Stream result_of(Recorder& recorder, const BlockOutput& output) {
  return {&recorder, recorder.linear({output.value, output.last.norm, output.last.projection})};
}

Stream normed(const Stream& x, const Scope& weights, const NormConfig& config) {
  return {x.recorder, record(x.program(), RmsNorm{x.value, load_norm(weights, x.width(), config)})};
}

Stream rms_norm(const BlockOutput& output, const Scope& weights, const NormConfig& config) {
  return normed(result_of(weights.recorder(), output), weights, config);
}

BlockInput add_and_rms_norm(Stream& x, const Stream& other, const Scope& weights, const NormConfig& config) {
  if (x.recorder->has_bit_linears()) {  // which apply the norm themselves
    x += other;
    return rms_norm(x, weights, config);
  }
  const FusedAddRmsNorm op{.in = other.value, .residual = x.value, .norm = load_norm(weights, x.width(), config)};
  const FusedAddRmsNorm recorded = record(x.program(), op, x.program().operand_type());
  x.value = recorded.sum;
  return {recorded.out, x.width()};
}

}  // namespace lanefold
