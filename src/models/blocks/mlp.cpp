#include "models/blocks/mlp.h"

#include "ops/derived_weights.h"

namespace lanefold {
namespace {

struct NamedActivation {
  std::string_view name;
  Activation activation;
};

constexpr NamedActivation kActivations[] = {
    {"silu", Activation::silu},           {"swish", Activation::silu},
    {"gelu", Activation::gelu_erf},       {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh}, {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"relu", Activation::relu},           {"relu2", Activation::relu_squared},
};

std::pair<Projection, Projection> load_gate_and_up(const Scope& weights, int inputs, const MlpConfig& config) {
  const int width = config.width;
  if (const Scope merged = weights / "gate_up_proj"; merged.exists() && !config.bias) {
    const Weight both = merged.matrix(2 * width, inputs);
    return {Projection{weights.add(slice_rows(both, 0, width))},
            Projection{weights.add(slice_rows(both, width, width))}};
  }
  return {load_projection(weights / "gate_proj", width, inputs, config.bias),
          load_projection(weights / "up_proj", width, inputs, config.bias)};
}

BlockOutput gated_mlp_with(const BlockInput& x, const Scope& weights, const MlpConfig& config, Norm sub_norm) {
  const auto [gate, up] = load_gate_and_up(weights, x.width, config);
  const Projection down = load_projection(weights / "down_proj", x.width, config.width, config.bias);
  return mlp(weights.recorder(), x, gate, config.activation, up, {down, sub_norm});
}

}  // namespace

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback) {
  return config.choice(key, kActivations, fallback).activation;
}

BlockOutput gated_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config) {
  return gated_mlp_with(x, weights, config, {});
}

BlockOutput sub_norm_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config, const NormConfig& norm) {
  return gated_mlp_with(x, weights, config, load_norm(weights / "ffn_sub_norm", config.width, norm));
}

BlockOutput mlp(Recorder& recorder, const BlockInput& x, Projection projection, Activation activation, Projection up,
                const LastLinear& last) {
  return {recorder.linear({x.value, x.norm, projection, activation, up}, input_type(recorder, last)), last};
}

}  // namespace lanefold
