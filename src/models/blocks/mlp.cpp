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

}  // namespace

Activation read_activation(const Config& config, std::string_view key, std::string_view fallback) {
  return config.choice(key, kActivations, fallback).activation;
}

BlockOutput gated_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config) {
  const Projection gate = load_projection(weights / "gate_proj", config.width, x.width, config.bias);
  const Projection up = load_projection(weights / "up_proj", config.width, x.width, config.bias);
  const Projection down = load_projection(weights / "down_proj", x.width, config.width, config.bias);
  return {hidden_layer(weights.program(), x, gate, config.activation, up), down};
}

ValueId hidden_layer(Program& program, const BlockInput& x, Projection projection, Activation activation,
                     Projection up) {
  return record(program, FusedLinear{x.value, x.norm, projection, activation, up}, program.operand_type());
}

}  // namespace lanefold
