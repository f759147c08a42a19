#include "models/blocks/mlp.h"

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

BlockOutput gated_mlp_with(const BlockInput& x, const Scope& weights, const MlpConfig& config, Norm sub_norm) {
  const Projection gate = load_projection(weights / "gate_proj", config.width, x.width, config.bias);
  const Projection up = load_projection(weights / "up_proj", config.width, x.width, config.bias);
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
