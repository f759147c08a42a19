// BitNet b1.58: Llama with squared ReLU, and a norm before each block's last linear.

#include "models/decoder_config.h"

namespace lanefold {

int record_bitnet(const Config& file, const Scope& weights) {
  const DecoderConfig config = read_decoder(file.with_defaults(R"({
    "num_key_value_heads": 5, "hidden_act": "relu2", "max_position_embeddings": 2048, "rms_norm_eps": 1e-5,
    "rope_theta": 500000
  })"));
  const NormConfig& norm = config.norm;

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += sub_norm_attention(rms_norm(x, layer / "input_layernorm", norm), layer / "self_attn", heads, norm);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += sub_norm_mlp(rms_norm(x, layer / "post_attention_layernorm", norm), layer / "mlp", config.mlp, norm);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", norm), tables);
  return config.max_context;
}

}  // namespace lanefold
