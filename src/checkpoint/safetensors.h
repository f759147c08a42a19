#pragma once

// A safetensors file is a little-endian u64, a JSON header of that many bytes, and the tensors' data with no gaps.

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"

namespace lanefold {

struct Tensor {
  std::string_view type_name;  // as the format spells it
  std::optional<DType> type;   // empty for the types that only buffers and quantised weights have
  std::vector<uint64_t> shape;
  std::span<const std::byte> bytes;   // row-major, at any alignment
  std::shared_ptr<const void> owner;  // keeps `bytes` mapped
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// The tensors point into `file`, and have no owner. `name` starts each error.
Result<Tensors> parse_safetensors(std::span<const std::byte> file, std::string_view name);

/// Reads the header only.
Result<Tensors> map_safetensors(const std::filesystem::path& path);

}  // namespace lanefold
