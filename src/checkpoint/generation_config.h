#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"

namespace lanefold {

/// How a checkpoint's makers want it sampled. What they left unsaid is empty.
struct GenerationConfig {
  std::vector<TokenId> eos_tokens;  // from generation_config.json and config.json, sorted, with no id twice
  std::optional<bool> do_sample;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

/// Reads a GGUF, or a model's folder, in which either file may be absent.
Result<GenerationConfig> read_generation_config(const std::filesystem::path& path);

/// Whether a token is one that chat models end a turn or a text with. A GGUF need not say so.
bool ends_a_turn(std::string_view spelling);

}  // namespace lanefold
