// Qwen 3 with experts, in all of its layers or some.

#include <algorithm>

#include "models/blocks/experts.h"
#include "models/decoder_config.h"

namespace lanefold {

int record_qwen3_moe(const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(R"({
    "num_key_value_heads": 4, "max_position_embeddings": 32768, "sliding_window": 4096, "intermediate_size": 6144,
    "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8})");
  DecoderConfig config = read_decoder(settings);
  if (settings.flag("use_sliding_window")) read_windows(settings, config);
  const NormConfig& norm = config.norm;
  ExpertsConfig experts = read_experts(settings, "moe_intermediate_size", config.mlp.activation);
  experts.routing.renormalize = settings.flag("norm_topk_prob");
  const std::vector<int> dense_layers = settings.indices("mlp_only_layers");
  const int period = settings.size("decoder_sparse_step", 1);

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += qk_norm_attention(rms_norm(x, layer / "input_layernorm", norm), layer / "self_attn", heads, norm);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    const BlockInput before_mlp = rms_norm(x, layer / "post_attention_layernorm", norm);
    if ((layer.index() + 1) % period == 0 && std::ranges::count(dense_layers, layer.index()) == 0) {
      x += sparse_mlp(before_mlp, layer / "mlp", experts);
    } else {
      x += gated_mlp(before_mlp, layer / "mlp", config.mlp);
    }
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", norm), tables);
  return config.max_context;
}

}  // namespace lanefold
