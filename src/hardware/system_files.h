#pragma once

// Reading the small text files under /proc and /sys.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lanefold {

/// The folder that holds proc/, sys/ and dev/: LANEFOLD_SYSTEM_ROOT, by which tests describe a machine, or else "/".
std::filesystem::path system_root();

/// Empty if the file cannot be read.
std::string contents(const std::filesystem::path& path);

std::optional<uint64_t> leading_number(std::string_view text);

/// What follows `key` on the first line that reads "key: value" or "key value".
std::string field(const std::string& text, std::string_view key);

}  // namespace lanefold
