#include "models/decoder_config.h"

#include <cmath>

namespace lanefold {
namespace {

AttentionConfig read_attention(const Config& config, const Config& rope, int width) {
  const int query_heads = config.integer("num_attention_heads", 1, kMaxHeads);
  const int kv_heads = config.integer("num_key_value_heads", 1, kMaxHeads, query_heads);
  if (query_heads % kv_heads != 0) {
    config.refuse("num_key_value_heads", formatted("which does not divide the {} attention heads", query_heads));
  }
  const int head_size = config.has("head_dim") ? config.integer("head_dim", 1, kMaxHeadSize)
                                               : split_into_heads(config, "num_attention_heads", width, query_heads);
  const bool bias = config.flag("attention_bias");
  return {.query_heads = query_heads,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .scale = static_cast<float>(1 / std::sqrt(head_size)),
          .rope = read_rope(config, rope, head_size),
          .qkv_bias = bias,
          .output_bias = bias};
}

}  // namespace

Config text_section(const Config& config) { return config.has("text_config") ? config.section("text_config") : config; }

TokenConfig read_tokens(const Config& config) {
  return {config.integer("vocab_size", 1, kMaxVocabulary), config.size("hidden_size"),
          config.flag("tie_word_embeddings")};
}

DecoderConfig read_decoder(const Config& config, const Config& rope) {
  const int layers = config.integer("num_hidden_layers", 1, kMaxLayers);
  const int width = config.size("hidden_size");
  const AttentionConfig attention = read_attention(config, rope, width);
  return {.layers = layers,
          .max_context = attention.rope.max_context,
          .tokens = read_tokens(config),
          .norm = {static_cast<float>(config.positive("rms_norm_eps", 1e-6))},
          .attention = std::vector(layers, attention),
          .mlp = {config.size("intermediate_size"), read_activation(config, "hidden_act", "silu"),
                  config.flag("mlp_bias")}};
}

void read_windows(const Config& config, DecoderConfig& decoder, const std::function<bool(int layer)>& slides) {
  const bool listed = config.has("layer_types");
  const std::vector<std::string> types =
      listed ? config.texts("layer_types", decoder.layers) : std::vector<std::string>();
  for (int layer = 0; layer < decoder.layers; ++layer) {
    if (listed ? types[layer] == "sliding_attention" : slides(layer)) {
      decoder.attention[layer].window = config.size("sliding_window");
    } else if (listed && types[layer] != "full_attention") {
      config.refuse("layer_types",
                    formatted("with {:.40} for layer {}, but lanefold knows only full_attention, sliding_attention",
                              types[layer], layer),
                    ErrorKind::unsupported);
    }
  }
}

void read_windows(const Config& config, DecoderConfig& decoder) {
  read_windows(config, decoder, [windowed = config.has("sliding_window")](int /*layer*/) { return windowed; });
}

std::vector<bool> read_recurrent_layers(const Config& config, int layers,
                                        const std::function<bool(int layer)>& recurs) {
  std::vector<bool> recurrent;
  const std::string_view key = config.has("layers_block_type") ? "layers_block_type" : "layer_types";
  if (!config.has(key)) {
    for (int layer = 0; layer < layers; ++layer) recurrent.push_back(recurs(layer));
    return recurrent;
  }
  for (const std::string& type : config.texts(key, layers)) {
    recurrent.push_back(type == "linear_attention" || type == "mamba");
    if (recurrent.back() || type == "full_attention" || type == "attention") continue;
    config.refuse(
        key,
        formatted("with {:.40} for layer {}, but lanefold knows only linear_attention, mamba, full_attention, "
                  "attention",
                  type, recurrent.size() - 1),
        ErrorKind::unsupported);
  }
  return recurrent;
}

}  // namespace lanefold
