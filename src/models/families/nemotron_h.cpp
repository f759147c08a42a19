// Nemotron-H: each layer is one of Mamba-2, attention with no rope, an MLP with no gate, or such MLPs as experts.

#include <algorithm>

#include "models/blocks/experts.h"
#include "models/blocks/recurrent.h"
#include "models/decoder_config.h"
#include "models/left_out.h"

namespace lanefold {
namespace {

constexpr std::string_view kNemotronDefaults = R"({
  "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 4096, "intermediate_size": 21504,
  "mamba_num_heads": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8, "num_experts": 8,
  "num_experts_per_tok": 2, "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688
})";

/// A letter of `hybrid_override_pattern`, and a name that later configs give it.
struct MixerName {
  char letter;
  std::string_view name;
};
constexpr MixerName kMixerNames[] = {{'M', "linear_attention"}, {'M', "mamba"}, {'*', "full_attention"},
                                     {'*', "attention"},        {'-', "mlp"},   {'E', "moe"}};

/// A letter for each layer.
std::string read_pattern(const Config& config) {
  const std::string_view list_key = config.has("layer_types") ? "layer_types" : "layers_block_type";
  const bool listed = config.has(list_key);
  const std::string_view key = listed ? list_key : "hybrid_override_pattern";
  std::string pattern = listed ? "" : config.text(key);
  for (const std::string& name : listed ? config.texts(key) : std::vector<std::string>()) {
    const MixerName* known = std::ranges::find(kMixerNames, name, &MixerName::name);
    pattern += known == std::end(kMixerNames) ? '?' : known->letter;
  }
  if (const size_t layer = pattern.find_first_not_of("M*-E"); layer != std::string::npos) {
    config.refuse(key, formatted("in which layer {} is none of mamba (M), attention (*), mlp (-) and moe (E)", layer),
                  ErrorKind::unsupported);
  }
  const auto layers = static_cast<int>(std::clamp<size_t>(pattern.size(), 1, kMaxLayers));
  if (config.size("num_hidden_layers", layers) != std::ssize(pattern) || pattern.size() > kMaxLayers) {
    config.refuse(key, formatted("which has {} layers, but must have num_hidden_layers of them, from 1 to {}",
                                 pattern.size(), kMaxLayers));
  }
  pattern.resize(layers);
  return pattern;
}

MambaConfig read_nemotron_mamba(const Config& config) {
  const auto either = [&](std::string_view older, std::string_view newer) { return config.has(older) ? older : newer; };
  const MambaKeys keys{"mamba_num_heads",
                       "ssm_state_size",
                       either("mamba_n_groups", "n_groups"),
                       either("mamba_d_conv", "conv_kernel"),
                       "mamba_hidden_act",
                       either("mamba_conv_bias", "use_conv_bias"),
                       "use_bias"};
  MambaConfig mixer = read_mamba(config, keys, config.integer("mamba_head_dim", 1, kMaxHeadSize));
  mixer.step_limits = config.limits(either("mamba_dt_limit", "time_step_limit"));
  mixer.norms_groups_apart = true;
  return mixer;
}

BlockOutput ungated_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config) {
  const Projection up = load_projection(weights / "up_proj", config.width, x.width, config.bias);
  const Projection down = load_projection(weights / "down_proj", x.width, config.width, config.bias);
  return mlp(weights.recorder(), x, up, config.activation, {}, {down});
}

/// With `moe_latent_size`, the routed experts work between two linears, at that width.
void add_experts(Stream& x, const BlockInput& in, const Scope& weights, const Config& config, MlpConfig shared) {
  ExpertsConfig experts = read_experts(config, "moe_intermediate_size", shared.activation);
  read_sigmoid_routing(config, experts);
  const Route choice = route(in, weights / "gate", experts);
  if (const int width = config.size("moe_latent_size", 0); width > 0) {
    const Projection into = load_projection(weights / "fc1_latent_proj", width, in.width, shared.bias);
    const BlockInput latent{x.recorder->linear({in.value, in.norm, into}, x.program().operand_type()), width};
    const ValueId mixed = record(x.program(), ungated_experts(latent, choice, weights / "experts", experts));
    x += BlockOutput{as_input({x.recorder, mixed}).value,
                     {load_projection(weights / "fc2_latent_proj", in.width, width, shared.bias)}};
  } else {
    x += ungated_experts(in, choice, weights / "experts", experts);
  }
  shared.width = config.size("moe_shared_expert_intermediate_size");
  x += ungated_mlp(in, weights / "shared_experts", shared);
}

}  // namespace

int record_nemotron_h(const Config& file, const Scope& weights) {
  const std::string pattern = read_pattern(file);
  const Config settings =
      file.with_defaults(kNemotronDefaults).with_defaults(formatted(R"({{"num_hidden_layers": {}}})", pattern.size()));
  DecoderConfig config = read_decoder(settings);
  config.mlp.activation = read_activation(settings, "mlp_hidden_act", "relu2");
  AttentionConfig heads = config.attention.front();
  heads.rope = {};
  const MambaConfig mamba = read_nemotron_mamba(settings);
  const NormConfig norm{static_cast<float>(settings.positive("layer_norm_epsilon", 1e-5))};

  const TokenTables tables = load_token_tables(weights / "backbone.embeddings", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("backbone.layers", static_cast<int>(pattern.size()))) {
    const BlockInput in = rms_norm(x, layer / "norm", norm);
    switch (pattern[layer.index()]) {
      case 'M': x += mamba2(in, layer / "mixer", mamba, norm); break;
      case '*': x += attention(in, layer / "mixer", heads); break;
      case 'E': add_experts(x, in, layer / "mixer", settings, config.mlp); break;
      default: x += ungated_mlp(in, layer / "mixer", config.mlp);
    }
  }
  predict(weights.recorder(), rms_norm(output_rows(x), weights / "backbone.norm_f", norm), tables);
  leave_out_prediction_layers(weights / "mtp");
  return config.max_context;
}

}  // namespace lanefold
