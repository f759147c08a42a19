// Llama 2 and 3, and the many models that share their layout.

#include "models/families/llama.h"

namespace lanefold {

int record_llama_layout(const DecoderConfig& config, const Scope& weights) {
  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += attention(rms_norm(x, layer / "input_layernorm", config.norm), layer / "self_attn", heads);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += gated_mlp(rms_norm(x, layer / "post_attention_layernorm", config.norm), layer / "mlp", config.mlp);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", config.norm), tables);
  return config.max_context;
}

int record_llama(const Config& file, const Scope& weights) {
  return record_llama_layout(read_decoder(file.with_defaults(R"({"max_position_embeddings": 2048})")), weights);
}

}  // namespace lanefold
