// Mistral: Llama with a window.

#include "models/families/llama.h"

namespace lanefold {

int record_mistral(const Config& file, const Scope& weights) {
  const Config config =
      file.with_defaults(R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})");
  DecoderConfig decoder = read_decoder(config);
  read_windows(config, decoder);
  return record_llama_layout(decoder, weights);
}

}  // namespace lanefold
