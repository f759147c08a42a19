#include "models/blocks/recurrent.h"

#include <cmath>

#include "models/blocks/attention.h"

namespace lanefold {
namespace {

constexpr Word kConvolutionActivations[] = {{"silu"}, {"swish"}};

int read_groups(const Config& config, std::string_view key, int heads) {
  const int groups = config.integer(key, 1, kMaxHeads);
  if (heads % groups != 0) config.refuse(key, formatted("which does not divide the {} heads", heads));
  return groups;
}

ValueId convolve(Columns in, int channels, int taps, bool has_bias, const Scope& weights) {
  const WeightId weight = weights.add(weights.vector("weight", {channels, 1, taps}));
  const WeightId bias = has_bias ? weights.add(weights.bias(channels)) : WeightId::none;
  return record(weights.program(), CausalConv{in, channels, taps, weight, bias});
}

Decay load_decay(Columns steps, int heads, const Scope& weights) {
  const Weight stored = weights.vector("A_log", {heads});
  const WeightId rates = weights.recorder().source().holds_decay_rates
                             ? weights.add(stored)
                             : weights.add(stored, [](float logarithm) { return -std::exp(logarithm); });
  return {steps, weights.add(weights.vector("dt_bias", {heads})), rates};
}

/// in_proj_`first` and in_proj_`second` as one, as some GGUF files hold them already.
ValueId project_both(const BlockInput& x, const Scope& weights, std::string_view first, int first_outputs,
                     std::string_view second, int second_outputs) {
  const Scope merged = weights / formatted("in_proj_{}_{}", first, second);
  const Weight both = merged.exists()
                          ? merged.matrix(first_outputs + second_outputs, x.width)
                          : stack({(weights / formatted("in_proj_{}", first)).matrix(first_outputs, x.width),
                                   (weights / formatted("in_proj_{}", second)).matrix(second_outputs, x.width)});
  return weights.recorder().linear({x.value, x.norm, {weights.add(both)}});
}

}  // namespace

MambaConfig read_mamba(const Config& config, const MambaKeys& keys, int head_size) {
  config.choice(keys.activation, kConvolutionActivations, "silu");
  const int heads = config.integer(keys.heads, 1, kMaxHeads);
  return {.heads = heads,
          .head_size = head_size,
          .state_size = config.integer(keys.state_size, 1, kMaxHeadSize),
          .groups = read_groups(config, keys.groups, heads),
          .taps = config.integer(keys.taps, 1, kMaxConvTaps, 4),
          .convolution_bias = config.flag(keys.convolution_bias, true),
          .bias = config.flag(keys.bias),
          .step_limits = config.limits("time_step_limit")};
}

BlockOutput mamba2(const BlockInput& x, const Scope& weights, const MambaConfig& config, const NormConfig& norm) {
  Recorder& recorder = weights.recorder();
  SsmScan scan{
      .heads = config.heads, .head_size = config.head_size, .groups = config.groups, .state_size = config.state_size};
  const int width = scan.width();
  const int channels = scan.in_width();

  // Its columns are the gate, the convolution's input and the steps.
  const Projection in = load_projection(weights / "in_proj", width + channels + config.heads, x.width, config.bias);
  const ValueId projected = recorder.linear({x.value, x.norm, in});
  scan.in = convolve({projected, width}, channels, config.taps, config.convolution_bias, weights / "conv1d");
  scan.decay = load_decay({projected, width + channels}, config.heads, weights);
  std::tie(scan.decay.least_step, scan.decay.most_step) = config.step_limits;
  scan.skips = weights.add(weights.vector("D", {config.heads}, 1));
  const ValueId gated = record(weights.program(), SsmUpdate{scan, {projected, 0}});

  const Norm inner_norm = load_norm(weights / "norm", width, norm);
  const Projection out = load_projection(weights / "out_proj", x.width, width, config.bias);
  if (config.groups > 1 && !config.norms_groups_apart) {
    recorder.note("Mamba-2's inner norm spans all its groups, as in transformers; llama.cpp norms each group apart");
  }
  if (config.groups == 1 || !config.norms_groups_apart) return {gated, {out, inner_norm}};
  const GroupNorm by_groups{gated, divide_up(width, config.groups), inner_norm};
  return {record(weights.program(), by_groups, input_type(recorder, {out})), {out}};
}

DeltaNetConfig read_delta_net(const Config& config) {
  config.choice("hidden_act", kConvolutionActivations, "silu");
  const int value_heads = config.integer("linear_num_value_heads", 1, kMaxHeads);
  return {.key_heads = read_groups(config, "linear_num_key_heads", value_heads),
          .key_size = config.integer("linear_key_head_dim", 1, kMaxHeadSize),
          .value_heads = value_heads,
          .value_size = config.integer("linear_value_head_dim", 1, kMaxHeadSize),
          .taps = config.integer("linear_conv_kernel_dim", 1, kMaxConvTaps, 4)};
}

BlockOutput delta_net(const BlockInput& x, const Scope& weights, const DeltaNetConfig& config, float epsilon) {
  Recorder& recorder = weights.recorder();
  const int heads = config.value_heads;
  GatedDeltaRule rule{.key_heads = config.key_heads,
                      .key_size = config.key_size,
                      .value_heads = heads,
                      .value_size = config.value_size,
                      .tiled = recorder.source().tiles_value_heads};
  const int channels = rule.in_width();

  // Two linears, since files often leave the small pair unquantised.
  const ValueId wide = project_both(x, weights, "qkv", channels, "z", rule.width());
  const ValueId narrow = project_both(x, weights, "b", heads, "a", heads);
  rule.in = convolve({wide, 0}, channels, config.taps, /*has_bias=*/false, weights / "conv1d");
  rule.strengths = {narrow, 0};
  rule.decay = load_decay({narrow, heads}, heads, weights);
  const ValueId read = record(weights.program(), rule);

  const GroupNorm gated{
      read, config.value_size, load_norm(weights / "norm", config.value_size, {epsilon}), {wide, channels}};
  const Projection out = load_projection(weights / "out_proj", x.width, rule.width());
  return {record(weights.program(), gated, input_type(recorder, {out})), {out}};
}

}  // namespace lanefold
