#include "models/blocks/experts.h"

#include <algorithm>
#include <limits>

#include "ops/derived_weights.h"

namespace lanefold {
namespace {

/// One of the linears of every expert.
struct Bank {
  std::vector<Weight> matrices;
  std::vector<Weight> biases;  // empty if they have none

  Bank rows(int first, int count) const {
    Bank some = *this;
    for (Weight& matrix : some.matrices) matrix = slice_rows(matrix, first, count);
    for (Weight& bias : some.biases) bias = slice_rows(bias, first, count);
    return some;
  }
};

/// A file has either one tensor for all experts, `name`, or a module for each, 0.`name` and so on.
Bank load_bank(const Scope& weights, std::string_view name, int outputs, int inputs, const ExpertsConfig& config) {
  if (const Scope all = weights / name; all.exists()) {
    return {all.matrices(config.count, outputs, inputs),
            config.bias ? all.biases(config.count, outputs) : std::vector<Weight>()};
  }
  Bank bank;
  for (int expert = 0; expert < config.count; ++expert) {
    const Scope own = weights / std::to_string(expert) / name;
    bank.matrices.push_back(own.matrix(outputs, inputs));
    if (config.bias) bank.biases.push_back(own.bias(outputs));
    if (!weights.program().status()) break;  // or a wrong config could ask for millions of stand-ins
  }
  return bank;
}

Projection add_bank(const Scope& weights, Bank bank) {
  const std::string name = bank.matrices.front().name();
  std::vector<WeightPart> experts;
  experts.reserve(bank.matrices.size());
  for (Weight& matrix : bank.matrices) experts.push_back(std::move(matrix.parts.front()));
  const Projection projection{weights.add(Weight::bank(std::move(experts), bank.matrices.front().columns)),
                              bank.biases.empty() ? WeightId::none : weights.add(stack(bank.biases))};
  if (weights.recorder().quantizes_input(projection)) {
    weights.program().refuse({ErrorKind::unsupported, formatted("{} is a BitLinear, which an expert cannot be", name)});
  }
  return projection;
}

FusedRoutedMoe experts_with(const BlockInput& x, const Route& choice, const Scope& weights, const ExpertsConfig& config,
                            Projection projection, Projection up) {
  return {choice,
          {.in = x.value,
           .norm = x.norm,
           .projection = projection,
           .gating = config.gating,
           .up = up,
           .down = add_bank(weights, load_bank(weights, "down_proj", x.width, config.width, config))}};
}

std::string_view expert_count_key(const Config& config) {
  for (const std::string_view key : {"n_routed_experts", "num_local_experts"}) {
    if (config.has(key)) return key;
  }
  return "num_experts";
}

}  // namespace

int count_experts(const Config& config) { return config.integer(expert_count_key(config), 0, kMaxExperts); }

ExpertsConfig read_experts(const Config& config, std::string_view width_key, Activation activation,
                           std::string_view chosen_key) {
  const int count = config.integer(expert_count_key(config), 1, kMaxExperts);
  // The gates' and the ups' rows of all the experts are counted in an int.
  const int widest = std::min(kMaxConfigSize, std::numeric_limits<int>::max() / 2 / count);
  config.integer("hidden_size", 1, widest);
  return {.count = count,
          .width = config.integer(width_key, 1, widest),
          .gating = {activation},
          .routing = {.chosen = config.integer(chosen_key, 1, count)}};
}

void read_sigmoid_routing(const Config& config, ExpertsConfig& experts) {
  Route& routing = experts.routing;
  routing.scores = RouterScores::sigmoid;
  routing.renormalize = config.flag("norm_topk_prob", true);
  routing.scale = static_cast<float>(config.positive("routed_scaling_factor", 1));
  routing.groups = config.integer("n_group", 1, std::max(experts.count / 2, 1), 1);
  routing.kept_groups = config.integer("topk_group", 1, routing.groups, 1);
  if (experts.count % routing.groups != 0) {
    config.refuse("n_group", formatted("which does not divide the {} experts", experts.count));
  } else if (routing.chosen > experts.count / routing.groups * routing.kept_groups) {
    config.refuse("topk_group", formatted("which leaves fewer than the {} experts to be chosen", routing.chosen));
  }
}

Route route(const BlockInput& x, const Scope& router, const ExpertsConfig& config) {
  const Projection projection{router.add(router.exact_matrix(config.count, x.width)),
                              config.bias ? router.add(router.bias(config.count)) : WeightId::none};
  Route op = config.routing;
  op.logits = router.recorder().linear({x.value, x.norm, projection});
  if (op.scores == RouterScores::sigmoid) {
    op.choice_bias = router.add(router.vector("e_score_correction_bias", {config.count}));
  }
  return op;
}

FusedRoutedMoe gated_experts(const BlockInput& x, const Route& choice, const Scope& weights,
                             const ExpertsConfig& config) {
  const int width = config.width;
  const bool merged = (weights / "gate_up_proj").exists();
  Bank first = load_bank(weights, merged ? "gate_up_proj" : "gate_proj", merged ? 2 * width : width, x.width, config);
  const Projection gate = add_bank(weights, merged ? first.rows(0, width) : std::exchange(first, {}));
  const Projection up =
      add_bank(weights, merged ? first.rows(width, width) : load_bank(weights, "up_proj", width, x.width, config));
  return experts_with(x, choice, weights, config, gate, up);
}

FusedRoutedMoe ungated_experts(const BlockInput& x, const Route& choice, const Scope& weights,
                               const ExpertsConfig& config) {
  const Projection up = add_bank(weights, load_bank(weights, "up_proj", config.width, x.width, config));
  return experts_with(x, choice, weights, config, up, {});
}

FusedRoutedMoe sparse_mlp(const BlockInput& x, const Scope& weights, const ExpertsConfig& config) {
  return gated_experts(x, route(x, weights / "gate", config), weights / "experts", config);
}

void operator+=(Stream& x, FusedRoutedMoe experts) {
  experts.mixture.residual = x.value;
  x.value = record(x.program(), experts);
}

}  // namespace lanefold
