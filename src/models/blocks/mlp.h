#pragma once

#include "checkpoint/config.h"
#include "models/blocks/stream.h"

namespace lanefold {

struct MlpConfig {
  int width = 0;  // of the hidden layer
  Activation activation = Activation::none;
  bool bias = false;
};

/// Takes transformers' names, `fallback` too.
Activation read_activation(const Config& config, std::string_view key, std::string_view fallback);

/// down_proj(activation(gate_proj(x)) * up_proj(x)), where the file may hold the last two as one gate_up_proj.
BlockOutput gated_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config);

/// The same, with ffn_sub_norm before down_proj.
BlockOutput sub_norm_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config, const NormConfig& norm);

/// Any MLP: last(activation(projection(x)) * up(x)), where `up` is optional.
BlockOutput mlp(Recorder& recorder, const BlockInput& x, Projection projection, Activation activation, Projection up,
                const LastLinear& last);

}  // namespace lanefold
