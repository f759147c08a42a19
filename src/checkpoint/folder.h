#pragma once

// A checkpoint as transformers saves it: config.json, and model.safetensors or an index of shards.

#include <filesystem>

#include "checkpoint/config.h"
#include "checkpoint/safetensors.h"

namespace lanefold {

/// Refuses a path that is not such a folder.
Result<Config> read_model_config(const std::filesystem::path& folder);

/// The tensors of every shard. Only their headers are read.
Result<Tensors> map_tensors(const std::filesystem::path& folder);

}  // namespace lanefold
