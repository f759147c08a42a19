#pragma once

// Rope schemes. Each comes down to a frequency for every pair of a head, and a scale.

#include <vector>

#include "checkpoint/config.h"
#include "models/recorder.h"

namespace lanefold {

struct RopeConfig {
  std::vector<float> frequencies;  // radians a position; empty for no rope
  float scale = 1;
  int max_context = 0;

  // Longrope has other frequencies for a context of more than `short_context` tokens.
  std::vector<float> long_frequencies;
  int short_context = 0;
};

/// The section that names the scheme: `rope_scaling` from transformers 4, `rope_parameters` from 5.
Config rope_section(const Config& model);

/// What `section` leaves out is sought in `model`, where transformers 4 wrote it, the base under `theta_key`.
RopeConfig read_rope(const Config& model, const Config& section, int head_size,
                     std::string_view theta_key = "rope_theta");

Rope load_rope(Recorder& recorder, const RopeConfig& config);

}  // namespace lanefold
