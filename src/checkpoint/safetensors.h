#pragma once

// A safetensors file is a little-endian u64, a JSON header of that many bytes, and the tensors' data with no gaps.

#include <filesystem>
#include <span>
#include <string_view>

#include "checkpoint/tensor.h"

namespace lanefold {

/// The tensors point into `file`, and have no owner. `name` starts each error.
Result<Tensors> parse_safetensors(std::span<const std::byte> file, std::string_view name);

/// Reads the header only.
Result<Tensors> map_safetensors(const std::filesystem::path& path);

}  // namespace lanefold
