#pragma once

#include <array>
#include <compare>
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

/// Whose memory a device works in.
enum class MemoryKind {
  host,        // the CPU's
  discrete,    // a card's own
  integrated,  // an APU's carve-out, or RAM that it maps
  unified,     // Apple silicon's
};

/// Whether a build has code for a GPU.
enum class Coverage { undetermined, machine_code, ptx, not_covered };

/// What set a device's memory limit.
enum class BudgetSource { unknown, user, device_free, device_total, integrated, unified, host };

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  auto operator<=>(const ComputeCapability&) const = default;
};

/// All that is known of one device. A number that is not known is 0, and a text is empty.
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

  std::optional<ComputeCapability> compute_capability;  // on CUDA alone
  std::string pci_address;                              // "0000:c5:00.0"
  MemoryKind memory_kind = MemoryKind::host;
  BudgetSource budget_source = BudgetSource::unknown;
  Coverage coverage = Coverage::undetermined;
  bool runs_sm_90a = false;  // whether the Hopper ports may bind
  std::string note;          // what the user must be told when it is used
};

/// A value of --device.
struct DeviceChoice {
  std::optional<BackendKind> kind;  // empty for `auto` and for a simulated device
  int index = 0;
  std::string simulated;  // the target of `sim:TARGET`
};

Result<DeviceChoice> parse_device_choice(std::string_view text);

}  // namespace lanefold
