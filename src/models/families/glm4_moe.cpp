// GLM-4.5 and later: a few dense layers, and then experts with sigmoid scores beside a shared one.

#include "models/blocks/experts.h"
#include "models/blocks/prediction_head.h"
#include "models/decoder_config.h"

namespace lanefold {

int record_glm4_moe(const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.5,
    "moe_intermediate_size": 1408, "num_experts": 128, "num_experts_per_tok": 8})");
  DecoderConfig config = read_decoder(settings);
  for (AttentionConfig& heads : config.attention) heads.output_bias = false;
  const NormConfig& norm = config.norm;
  const bool norms_heads = settings.flag("use_qk_norm");
  const int dense_layers = settings.integer("first_k_dense_replace", 0, kMaxLayers, 1);
  ExpertsConfig experts = read_experts(settings, "moe_intermediate_size", config.mlp.activation);
  read_sigmoid_routing(settings, experts);
  const int shared_experts = settings.integer("n_shared_experts", 0, kMaxConfigSize / experts.width, 1);
  const MlpConfig shared{shared_experts * experts.width, config.mlp.activation};

  const auto add_layer = [&](Stream& x, const Scope& layer, bool is_dense) {
    const AttentionConfig& heads = config.attention[layer.index()];
    const BlockInput before_attention = rms_norm(x, layer / "input_layernorm", norm);
    x += norms_heads ? qk_norm_attention(before_attention, layer / "self_attn", heads, norm)
                     : attention(before_attention, layer / "self_attn", heads);
    const BlockInput before_mlp = rms_norm(x, layer / "post_attention_layernorm", norm);
    if (is_dense) return x += gated_mlp(before_mlp, layer / "mlp", config.mlp);
    x += sparse_mlp(before_mlp, layer / "mlp", experts);
    if (shared_experts > 0) x += gated_mlp(before_mlp, layer / "mlp.shared_experts", shared);
  };

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  const PredictionHead head = find_prediction_head(weights, config.layers);
  if (weights.recorder().part() == Part::prediction_head) {
    Stream x = join_token_and_hidden(head, tables, norm);
    add_layer(x, head.layer, (head.layer / "mlp.down_proj").exists());
    predict_with_hidden(x, head.final_norm, norm, tables);
    return config.max_context;
  }
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers))
    add_layer(x, layer, layer.index() < dense_layers);
  predict_with_hidden(x, weights / "model.norm", norm, tables);
  return config.max_context;
}

}  // namespace lanefold
