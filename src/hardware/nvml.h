#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hardware/device.h"

namespace lanefold {

struct NvmlGpu {
  std::string pci_address;
  std::string name;
  std::optional<ComputeCapability> compute_capability;
  uint64_t total_bytes = 0;
  std::optional<uint64_t> free_bytes;
};

/// What NVIDIA's management library, which comes with the driver, says of each GPU; empty if it is not there.
/// It creates no GPU context.
std::vector<NvmlGpu> read_nvml();

}  // namespace lanefold
