#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/result.h"

namespace lanefold {

/// Keeps keys in their written order, which chat templates can observe. Only source files include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 128;
constexpr size_t kMaxJsonFileBytes = size_t{64} << 20;

Result<Json> parse_json(std::string_view text);

/// Its errors name the file. Python's bare Infinity, -Infinity and NaN are read as transformers 5 spells them, such as
/// {"__float__": "Infinity"}.
Result<Json> read_json_file(const std::filesystem::path& path);

}  // namespace lanefold
