// Mamba-2: each layer is one recurrent mixer, with neither attention nor an MLP.

#include "models/blocks/recurrent.h"
#include "models/decoder_config.h"

namespace lanefold {

int record_mamba2(const Config& file, const Scope& weights) {
  // Nothing in the model limits its context, so that is the one which its GGUF files state.
  const Config config = file.with_defaults(
      R"({"num_heads": 128, "head_dim": 64, "state_size": 128, "n_groups": 8, "max_position_embeddings": 1048576})");
  const MambaKeys keys{"num_heads", "state_size", "n_groups", "conv_kernel", "hidden_act", "use_conv_bias", "use_bias"};
  const MambaConfig mixer = read_mamba(config, keys, config.integer("head_dim", 1, kMaxHeadSize));
  const NormConfig norm{static_cast<float>(config.positive("layer_norm_epsilon", 1e-5))};

  const TokenTables tables =
      load_token_tables(weights / "backbone.embeddings", weights / "lm_head", read_tokens(config));
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("backbone.layers", config.integer("num_hidden_layers", 1, kMaxLayers))) {
    x += mamba2(rms_norm(x, layer / "norm", norm), layer / "mixer", mixer, norm);
  }
  predict(weights.recorder(), rms_norm(output_rows(x), weights / "backbone.norm_f", norm), tables);
  return config.size("max_position_embeddings");
}

}  // namespace lanefold
