// Granite 4: Mamba-2 or attention, then a shared MLP and perhaps experts, with a multiplier at every turn.

#include <algorithm>

#include "models/blocks/experts.h"
#include "models/blocks/recurrent.h"
#include "models/decoder_config.h"

namespace lanefold {
namespace {

constexpr std::string_view kGraniteDefaults = R"({
  "max_position_embeddings": 2048, "num_experts": 8, "num_experts_per_tok": 2, "shared_intermediate_size": 1024,
  "mamba_n_heads": 128, "mamba_d_head": "auto", "mamba_d_state": 256, "mamba_n_groups": 1, "mamba_expand": 2
})";
constexpr Word kGranitePositions[] = {{"nope"}, {"rope"}};

DecoderConfig read_granite_decoder(const Config& config) {
  DecoderConfig decoder = read_decoder(config);
  const bool turns = config.choice("position_embedding_type", kGranitePositions, "nope").name == "rope";
  for (AttentionConfig& heads : decoder.attention) {
    heads.scale = static_cast<float>(config.positive("attention_multiplier", 1));
    if (!turns) heads.rope = {};
  }
  return decoder;
}

MambaConfig read_granite_mamba(const Config& config, int width) {
  const MambaKeys keys{"mamba_n_heads", "mamba_d_state",   "mamba_n_groups", "mamba_d_conv",
                       "hidden_act",    "mamba_conv_bias", "mamba_proj_bias"};
  if (!config.has_text("mamba_d_head"))
    return read_mamba(config, keys, config.integer("mamba_d_head", 1, kMaxHeadSize));
  const int inner_width = config.integer("mamba_expand", 1, 64) * width;
  const int heads = config.integer(keys.heads, 1, kMaxHeads);
  return read_mamba(config, keys, split_into_heads(config, keys.heads, inner_width, heads));
}

int record_granite(bool recurs_by_default, const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(kGraniteDefaults);
  const DecoderConfig config = read_granite_decoder(settings);
  const std::vector<bool> recurs =
      read_recurrent_layers(settings, config.layers, [&](int /*layer*/) { return recurs_by_default; });
  const MambaConfig mixer =
      std::ranges::count(recurs, true) > 0 ? read_granite_mamba(settings, config.tokens.width) : MambaConfig();
  const MlpConfig shared{settings.integer("shared_intermediate_size", 0, kMaxConfigSize), config.mlp.activation};
  std::optional<ExpertsConfig> experts;
  if (count_experts(settings) > 0) experts = read_experts(settings, "intermediate_size", config.mlp.activation);

  // Each block's result is to be multiplied before it is added. Keeping the stream divided by that multiplier costs no
  // op, and a norm of the stream sees the difference only in its epsilon.
  const double multiplier = settings.number("residual_multiplier", 1e-4, 1e4, 1);
  const NormConfig norm{static_cast<float>(config.norm.epsilon / (multiplier * multiplier))};
  const double embedding_scale = settings.number("embedding_multiplier", 1e-4, 1e4, 1) / multiplier;

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables, static_cast<float>(embedding_scale));
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const BlockInput before_mixer = rms_norm(x, layer / "input_layernorm", norm);
    x += recurs[layer.index()] ? mamba2(before_mixer, layer / "mamba", mixer, config.norm)
                               : attention(before_mixer, layer / "self_attn", config.attention[layer.index()]);
    const BlockInput before_mlp = rms_norm(x, layer / "post_attention_layernorm", norm);
    if (const Scope sparse = layer / "block_sparse_moe"; experts) {
      x += gated_experts(before_mlp, route(before_mlp, sparse / "router", *experts), sparse / "experts", *experts);
    }
    if (shared.width > 0) x += gated_mlp(before_mlp, layer / "shared_mlp", shared);
  }
  const auto logits_scale = static_cast<float>(1 / settings.positive("logits_scaling", 1));
  const Stream last = output_rows(x);
  const Norm last_norm = scaled_norm((weights / "model.norm").gain(x.width()), logits_scale, norm.epsilon, weights);
  predict(weights.recorder(), {last.value, last.width(), last_norm}, tables);
  return config.max_context;
}

}  // namespace

/// Granite 3's sparse models are the same with attention in every layer, and no shared MLP.
int record_granitemoe(const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(R"({"position_embedding_type": "rope", "shared_intermediate_size": 0})");
  return record_granite(/*recurs_by_default=*/false, settings, weights);
}

int record_granitemoehybrid(const Config& file, const Scope& weights) {
  return record_granite(/*recurs_by_default=*/true, file, weights);
}

}  // namespace lanefold
