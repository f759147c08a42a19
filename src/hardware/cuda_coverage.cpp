#include "hardware/cuda_coverage.h"

#include <algorithm>
#include <charconv>

#include "hardware/word_list.h"

namespace lanefold {
namespace {

/// One entry of a built list, such as "90a-real".
struct Entry {
  ComputeCapability capability;
  bool exact = false;   // suffix a
  bool family = false;  // suffix f
  bool has_machine_code = true;
  bool has_ptx = true;
};

std::optional<Entry> parse_entry(std::string_view word) {
  int number = 0;
  const auto [end, status] = std::from_chars(word.begin(), word.end(), number);
  if (status != std::errc() || number < 10) return std::nullopt;
  std::string_view rest(end, word.end());
  Entry entry{{number / 10, number % 10}, rest.starts_with('a'), rest.starts_with('f')};
  if (entry.exact || entry.family) rest.remove_prefix(1);
  entry.has_machine_code = rest.empty() || rest == "-real";
  entry.has_ptx = rest.empty() || rest == "-virtual";
  return entry.has_machine_code || entry.has_ptx ? std::optional(entry) : std::nullopt;
}

Coverage coverage_by(const Entry& entry, ComputeCapability device) {
  const bool same_major = device.major == entry.capability.major;
  if (device < entry.capability || (entry.exact && device != entry.capability) || (entry.family && !same_major)) {
    return Coverage::not_covered;
  }
  if (entry.has_machine_code && same_major) return Coverage::machine_code;
  return entry.has_ptx ? Coverage::ptx : Coverage::not_covered;
}

}  // namespace

Coverage cuda_coverage(std::string_view built_for, ComputeCapability device) {
  std::vector<Coverage> verdicts;
  for (const std::string& word : words_of(built_for)) {
    const std::optional<Entry> entry = parse_entry(word);
    verdicts.push_back(entry ? coverage_by(*entry, device) : Coverage::undetermined);
  }
  for (const Coverage best : {Coverage::machine_code, Coverage::ptx, Coverage::undetermined, Coverage::not_covered}) {
    if (std::ranges::count(verdicts, best) > 0) return best;
  }
  return Coverage::undetermined;
}

bool runs_sm_90a(std::string_view built_for, ComputeCapability device) {
  constexpr ComputeCapability kHopper{9, 0};
  return device == kHopper && std::ranges::any_of(words_of(built_for), [&](const std::string& word) {
           return parse_entry(word).value_or(Entry{}).capability == kHopper;
         });
}

}  // namespace lanefold
