// GPT-2: learnt positions, layer norms, and an MLP with no gate.

#include <cmath>

#include "models/decoder_config.h"

namespace lanefold {
namespace {

struct Gpt2Config {
  int layers;
  int positions;
  TokenConfig tokens;
  float epsilon;
  AttentionConfig attention;
  bool scale_by_layer;
  MlpConfig mlp;
};

Gpt2Config read_gpt2_config(const Config& config) {
  const int width = config.size("n_embd", 768);
  const int heads = config.integer("n_head", 1, kMaxHeads, 12);
  const int head_size = split_into_heads(config, "n_head", width, heads);
  const double scale = config.flag("scale_attn_weights", true) ? 1 / std::sqrt(head_size) : 1;
  return {
      .layers = config.integer("n_layer", 1, kMaxLayers, 12),
      .positions = config.size("n_positions", 1024),
      .tokens = {config.integer("vocab_size", 1, kMaxVocabulary, 50257), width,
                 config.flag("tie_word_embeddings", true)},
      .epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5)),
      .attention = {.query_heads = heads,
                    .kv_heads = heads,
                    .head_size = head_size,
                    .scale = static_cast<float>(scale)},
      .scale_by_layer = config.flag("scale_attn_by_inverse_layer_idx"),
      .mlp = {config.size("n_inner", 4 * width), read_activation(config, "activation_function", "gelu_new")},
  };
}

/// mlx-lm puts the model under `model`, and stores its matrices as other families do. So does the GGUF loader.
bool is_upright(const Scope& any) { return (Scope(any.recorder()) / "model").exists(); }

/// A linear with a bias, whose matrix transformers stores transposed.
Projection load_conv1d(const Scope& weights, int outputs, int inputs) {
  if (is_upright(weights)) return load_projection(weights, outputs, inputs, true);
  return {weights.add(weights.transposed_matrix(outputs, inputs)), weights.add(weights.bias(outputs))};
}

BlockOutput conv1d_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config) {
  // Older checkpoints hold the causal mask and the score that it fills in.
  (weights / "bias").ignore();
  (weights / "masked_bias").ignore();
  const Projection qkv = load_conv1d(weights / "c_attn", config.qkv_width(), x.width);
  return attend(weights.recorder(), x, qkv, {load_conv1d(weights / "c_proj", x.width, x.width)}, config);
}

BlockOutput conv1d_mlp(const BlockInput& x, const Scope& weights, const MlpConfig& config) {
  const Projection up = load_conv1d(weights / "c_fc", config.width, x.width);
  const Projection down = load_conv1d(weights / "c_proj", x.width, config.width);
  return mlp(weights.recorder(), x, up, config.activation, {}, {down});
}

}  // namespace

int record_gpt2(const Config& file, const Scope& weights) {
  const Gpt2Config config = read_gpt2_config(file);
  const Scope prefixed = weights / (is_upright(weights) ? "model" : "transformer");
  const Scope model = (weights / "h").exists() ? weights : prefixed;  // OpenAI's own have no prefix

  const TokenTables tables = load_token_tables(model / "wte", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  x += embed_positions(model / "wpe", config.positions, x.width());
  for (const Scope& layer : model.list("h", config.layers)) {
    AttentionConfig heads = config.attention;
    if (config.scale_by_layer) heads.scale /= static_cast<float>(layer.index() + 1);
    x += conv1d_attention(layer_norm(x, layer / "ln_1", config.epsilon), layer / "attn", heads);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    x += conv1d_mlp(layer_norm(x, layer / "ln_2", config.epsilon), layer / "mlp", config.mlp);
  }
  predict(weights.recorder(), layer_norm(x, model / "ln_f", config.epsilon), tables);
  return config.positions;
}

}  // namespace lanefold
