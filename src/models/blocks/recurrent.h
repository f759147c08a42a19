#pragma once

// Mixers that keep a state of fixed size for each sequence, in place of keys and values.

#include "checkpoint/config.h"
#include "models/blocks/stream.h"

namespace lanefold {

/// What a family's config calls each setting of a Mamba-2 mixer.
struct MambaKeys {
  std::string_view heads, state_size, groups, taps, activation, convolution_bias, bias;
};

struct MambaConfig {
  int heads = 1;
  int head_size = 1;
  int state_size = 1;
  int groups = 1;
  int taps = 1;  // of the convolution
  bool convolution_bias = true;
  bool bias = false;  // of in_proj and out_proj
  std::pair<float, float> step_limits;
  bool norms_groups_apart = false;  // otherwise the inner norm spans all heads
};

MambaConfig read_mamba(const Config& config, const MambaKeys& keys, int head_size);

/// Mamba-2, from in_proj, conv1d, dt_bias, A_log, D, norm and out_proj.
BlockOutput mamba2(const BlockInput& x, const Scope& weights, const MambaConfig& config, const NormConfig& norm);

struct DeltaNetConfig {
  int key_heads = 1;
  int key_size = 1;
  int value_heads = 1;
  int value_size = 1;
  int taps = 1;
};

DeltaNetConfig read_delta_net(const Config& config);

/// Qwen 3.5's gated delta net, from in_proj_qkv, _z, _b and _a, conv1d, dt_bias, A_log, norm and out_proj.
BlockOutput delta_net(const BlockInput& x, const Scope& weights, const DeltaNetConfig& config, float epsilon);

}  // namespace lanefold
