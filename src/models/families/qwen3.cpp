// Qwen 3: Llama with a norm on each head's queries and keys.

#include "models/families/qwen2.h"

namespace lanefold {

int record_qwen3(const Config& file, const Scope& weights) {
  const DecoderConfig config = read_qwen_config(file.with_defaults(R"({"head_dim": 128})"));
  const NormConfig& norm = config.norm;

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += qk_norm_attention(rms_norm(x, layer / "input_layernorm", norm), layer / "self_attn", heads, norm);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += gated_mlp(rms_norm(x, layer / "post_attention_layernorm", norm), layer / "mlp", config.mlp);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", norm), tables);
  return config.max_context;
}

}  // namespace lanefold
