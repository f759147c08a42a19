#pragma once

// A mixture of experts: a router chooses a few MLPs for each token. A shared expert is an ordinary MLP beside them.

#include "models/blocks/mlp.h"

namespace lanefold {

struct ExpertsConfig {
  int count = 1;
  int width = 1;  // of an expert's hidden layer
  Gating gating;
  bool bias = false;  // the router and every matrix have one
  Route routing;      // without its operands
};

/// The config's number of experts, under any of the keys that transformers takes for it.
int count_experts(const Config& config);

/// Softmax scores, renormalised among the chosen.
ExpertsConfig read_experts(const Config& config, std::string_view width_key, Activation activation,
                           std::string_view chosen_key = "num_experts_per_tok");

/// DeepSeek-V3's rule: sigmoid scores, chosen with a bias and by groups.
void read_sigmoid_routing(const Config& config, ExpertsConfig& experts);

/// Records the `router`'s linear, and gives the choice that is to be made from it.
Route route(const BlockInput& x, const Scope& router, const ExpertsConfig& config);

/// Like a BlockOutput, these are recorded where their result is used.
/// Each expert is down_proj(activation(gate_proj(x)) * up_proj(x)).
FusedRoutedMoe gated_experts(const BlockInput& x, const Route& choice, const Scope& weights,
                             const ExpertsConfig& config);
/// Each expert is down_proj(activation(up_proj(x))).
FusedRoutedMoe ungated_experts(const BlockInput& x, const Route& choice, const Scope& weights,
                               const ExpertsConfig& config);

/// The usual module: gated `experts`, with `gate` as their router.
FusedRoutedMoe sparse_mlp(const BlockInput& x, const Scope& weights, const ExpertsConfig& config);

void operator+=(Stream& x, FusedRoutedMoe experts);

}  // namespace lanefold
