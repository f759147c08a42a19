#include "hardware/device.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace lanefold {

std::string_view name_of(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return "cpu";
    case BackendKind::cuda: return "cuda";
    case BackendKind::rocm: return "rocm";
    case BackendKind::metal: return "metal";
  }
  __builtin_unreachable();
}

std::string_view title_of(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return "CPU";
    case BackendKind::cuda: return "CUDA";
    case BackendKind::rocm: return "ROCm";
    case BackendKind::metal: return "Metal";
  }
  __builtin_unreachable();
}

Result<DeviceChoice> parse_device_choice(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (lower == "auto") return DeviceChoice{};

  const size_t colon = lower.find(':');
  const std::string name = lower.substr(0, colon);
  const std::string detail = colon == std::string::npos ? "0" : lower.substr(colon + 1);
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name == "sim" && colon != std::string::npos && !detail.empty() && std::ranges::all_of(detail, is_word)) {
    return DeviceChoice{.simulated = detail};
  }
  int index = -1;
  const char* end = detail.data() + detail.size();
  const bool numbered = std::from_chars(detail.data(), end, index).ptr == end && index >= 0;
  for (const BackendKind kind : kBackendKinds) {
    if (numbered && name == name_of(kind)) return DeviceChoice{.kind = kind, .index = index};
  }
  return fail(ErrorKind::bad_input, "'{}' is not a device; choose auto, cpu, cuda[:N], rocm[:N] or metal", text);
}

}  // namespace lanefold
