#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace lanefold {

enum class BackendKind { cpu, cuda, rocm, metal };
constexpr std::array kBackendKinds{BackendKind::cpu, BackendKind::cuda, BackendKind::rocm, BackendKind::metal};

/// As a flag spells it: "cuda".
std::string_view name_of(BackendKind kind);
/// As a sentence spells it: "CUDA".
std::string_view title_of(BackendKind kind);

/// The facts about one device that binding and planning may depend on.
struct Device {
  BackendKind kind = BackendKind::cpu;
  std::string id;            // what --device takes: "cpu", "cuda:0", "sim:sm_80"
  int index = 0;             // among the devices of its back end
  std::string name;          // "NVIDIA H100 80GB HBM3"
  std::string architecture;  // "sm_90", or the CPU's instruction set
  uint64_t memory_bytes = 0;
  uint64_t memory_limit_bytes = 0;  // what a plan may take of it now
  int units = 1;                    // CPU threads to use, or a GPU's multiprocessors
  int wave_lanes = 0;               // of a GPU
  int shared_memory_bytes = 0;      // the most that one GPU block can have
  std::string unusable;             // if it cannot be used, the cause and the remedy
};

/// A value of --device.
struct DeviceChoice {
  std::optional<BackendKind> kind;  // empty for `auto` and for a simulated device
  int index = 0;
  std::string simulated;  // the target of `sim:TARGET`
};

Result<DeviceChoice> parse_device_choice(std::string_view text);

}  // namespace lanefold
