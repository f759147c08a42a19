// Phi-3, Phi-3.5 and Phi-4: Llama with its projections merged in the file.

#include "models/decoder_config.h"

namespace lanefold {
namespace {

DecoderConfig read_phi3_config(const Config& file) {
  const Config config = file.with_defaults(
      R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})");
  DecoderConfig decoder = read_decoder(config);
  read_windows(config, decoder);
  return decoder;
}

BlockOutput merged_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config) {
  const Projection qkv = load_projection(weights / "qkv_proj", config.qkv_width(), x.width);
  const Projection output = load_projection(weights / "o_proj", x.width, config.query_width());
  return attend(weights.recorder(), x, qkv, {output}, config);
}

}  // namespace

int record_phi3(const Config& file, const Scope& weights) {
  const DecoderConfig config = read_phi3_config(file);

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += merged_attention(rms_norm(x, layer / "input_layernorm", config.norm), layer / "self_attn", heads);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += gated_mlp(rms_norm(x, layer / "post_attention_layernorm", config.norm), layer / "mlp", config.mlp);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", config.norm), tables);
  return config.max_context;
}

}  // namespace lanefold
