// Qwen 2 and 2.5: Llama with biases on the queries, keys and values, and perhaps a window in the later layers.

#include "models/families/qwen2.h"

#include "models/families/llama.h"

namespace lanefold {

DecoderConfig read_qwen_config(const Config& file) {
  const Config config =
      file.with_defaults(R"({"num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096})");
  DecoderConfig decoder = read_decoder(config);
  const bool windowed = config.flag("use_sliding_window") && config.has("sliding_window");
  const int first_windowed = config.integer("max_window_layers", 0, kMaxConfigSize, 28);
  read_windows(config, decoder, [&](int layer) { return windowed && layer >= first_windowed; });
  return decoder;
}

int record_qwen2(const Config& file, const Scope& weights) {
  DecoderConfig config = read_qwen_config(file);
  for (AttentionConfig& heads : config.attention) {
    heads.qkv_bias = true;
    heads.output_bias = false;
  }
  return record_llama_layout(config, weights);
}

}  // namespace lanefold
