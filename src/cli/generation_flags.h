#pragma once

#include <optional>

#include "checkpoint/generation_config.h"
#include "cli/draft_flags.h"
#include "cli/setup.h"
#include "engine/request.h"

namespace lanefold {

/// A chat's reply is a text of its own, and ends by itself. A completion continues its prompt, and may never end.
enum class Mode { completion, chat };

/// The flags that `run` and `generate` share. What is left empty comes from the checkpoint's generation config.
struct GenerationFlags {
  void declare(CommandLine& line);
  /// All but --quantize, for a command that has WeightFlags.
  void declare_settings(CommandLine& line);
  /// All of a request but its prompt.
  Request request(const GenerationConfig& config, Mode mode) const;

  std::string quantize;
  DeviceFlags device;
  DraftFlags draft;
  std::optional<int> context;
  std::optional<int> max_tokens;  // -1 for no limit
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;
  std::optional<float> repetition;
  float presence = 0;
  float frequency = 0;
  std::optional<int> penalty_window;  // -1 for the whole context
  bool ignore_eos = false;
  bool json = false;
};

}  // namespace lanefold
