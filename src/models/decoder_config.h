#pragma once

// The keys that Llama brought to config.json, which most later families share.

#include <functional>
#include <vector>

#include "checkpoint/config.h"
#include "models/blocks/attention.h"
#include "models/blocks/mlp.h"
#include "models/blocks/tokens.h"

namespace lanefold {

constexpr int kMaxLayers = 1024;

struct DecoderConfig {
  int layers = 0;
  int max_context = 0;
  TokenConfig tokens;
  NormConfig norm;
  std::vector<AttentionConfig> attention;  // by layer
  MlpConfig mlp;
};

/// A multimodal config's `text_config`, or else the config itself.
Config text_section(const Config& config);

TokenConfig read_tokens(const Config& config);

/// Every layer gets the rope that the section `rope` describes, and no window.
DecoderConfig read_decoder(const Config& config, const Config& rope);
inline DecoderConfig read_decoder(const Config& config) { return read_decoder(config, rope_section(config)); }

/// Gives `sliding_window` to the layers that `layer_types` marks, or without that key to those that `slides` picks.
void read_windows(const Config& config, DecoderConfig& decoder, const std::function<bool(int layer)>& slides);

/// The same, for a family in which a `sliding_window` applies to every layer.
void read_windows(const Config& config, DecoderConfig& decoder);

/// For each layer of a hybrid, whether it is recurrent: as `layer_types` says, or without that key as `recurs` does.
std::vector<bool> read_recurrent_layers(const Config& config, int layers, const std::function<bool(int layer)>& recurs);

}  // namespace lanefold
