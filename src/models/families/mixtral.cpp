// Mixtral: Mistral with experts in place of its MLP.

#include "models/blocks/experts.h"
#include "models/decoder_config.h"

namespace lanefold {

int record_mixtral(const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 1000000,
    "num_experts": 8, "num_experts_per_tok": 2})");
  DecoderConfig config = read_decoder(settings);
  read_windows(settings, config);
  const ExpertsConfig experts = read_experts(settings, "intermediate_size", config.mlp.activation);

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += attention(rms_norm(x, layer / "input_layernorm", config.norm), layer / "self_attn", heads);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += sparse_mlp(rms_norm(x, layer / "post_attention_layernorm", config.norm), layer / "mlp", experts);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", config.norm), tables);
  return config.max_context;
}

}  // namespace lanefold
