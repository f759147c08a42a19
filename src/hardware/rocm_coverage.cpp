#include "hardware/rocm_coverage.h"

#include <algorithm>

#include "hardware/word_list.h"

namespace lanefold {
namespace {

constexpr size_t kOneDigitMajorLength = std::string_view("gfx90a").size();

/// "gfx", a major version of one or two digits, and a hexadecimal digit each for the minor version and the stepping.
bool is_single_target(std::string_view name) {
  return name.starts_with("gfx") && (name.size() == kOneDigitMajorLength || name.size() == kOneDigitMajorLength + 1) &&
         name.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos;
}

}  // namespace

std::string plain_gfx_target(std::string_view target) {
  const std::vector<std::string> words = words_of(target.substr(0, target.find(':')));
  return words.empty() ? "" : words.front();
}

Coverage rocm_coverage(std::string_view built_for, std::string_view target) {
  const std::string wanted = plain_gfx_target(target);
  std::vector<std::string> built = words_of(built_for);
  for (std::string& name : built) name = plain_gfx_target(name);
  if (built.empty() || !is_single_target(wanted)) return Coverage::undetermined;
  if (std::ranges::count(built, wanted) > 0) return Coverage::machine_code;
  // Which devices a generic target runs on is the runtime's knowledge, and grows with its version.
  return std::ranges::all_of(built, is_single_target) ? Coverage::not_covered : Coverage::undetermined;
}

int wave_lanes_of(std::string_view target) {
  const std::string name = plain_gfx_target(target);
  if (!is_single_target(name)) return 0;
  return name.size() == kOneDigitMajorLength ? 64 : 32;
}

}  // namespace lanefold
