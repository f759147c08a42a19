#include "hardware/system_files.h"

#include <charconv>
#include <cstdlib>
#include <sstream>

#include "base/file.h"

namespace lanefold {

std::filesystem::path system_root() {
  const char* root = std::getenv("LANEFOLD_SYSTEM_ROOT");
  return root != nullptr && *root != '\0' ? root : "/";
}

std::string contents(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = size_t{16} << 20;  // cpuinfo takes 2 KiB a CPU
  return read_text_file(path, kMaxBytes).value_or("");
}

std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

std::string field(const std::string& text, std::string_view key) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const size_t value = line.find_first_not_of(": \t", key.size());
    if (line.starts_with(key) && value > key.size() && value != std::string::npos) return line.substr(value);
  }
  return {};
}

}  // namespace lanefold
