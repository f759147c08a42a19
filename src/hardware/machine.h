#pragma once

// What the operating system knows of the GPUs, with or without their runtimes. Nothing here decides anything.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hardware/device.h"

namespace lanefold {

/// An AMD or NVIDIA GPU. A number that is not known is 0, and a text is empty.
struct GpuFacts {
  BackendKind kind = BackendKind::cuda;
  std::string pci_address;
  std::string name;
  std::string driver;                                   // the kernel's module that has it, if any
  std::string closed_file;                              // a device file that it needs and this user cannot open
  bool file_is_missing = false;                         // whether that file is not there at all
  uint64_t own_bytes = 0;                               // a card's memory, or an APU's carve-out
  uint64_t gtt_bytes = 0;                               // the RAM that an AMD GPU may map
  uint64_t gfx_target_version = 0;                      // the KFD topology's: 110501 is gfx1151
  std::optional<ComputeCapability> compute_capability;  // NVML's
};

/// Named as macOS's sysctl names them. Linux on a Mac tells the same through its device tree and /proc/meminfo.
struct SysctlFacts {
  std::string brand_string;  // machdep.cpu.brand_string
  bool arm64 = false;        // hw.optional.arm64
  uint64_t memsize = 0;      // hw.memsize
};

struct MachineFacts {
  std::vector<GpuFacts> gpus;  // by address
  SysctlFacts sysctl;
  std::string gfx_override;  // HSA_OVERRIDE_GFX_VERSION
};

/// Reads sysfs, the KFD topology and the device files under `root`, and asks NVML if the NVIDIA driver is there.
MachineFacts gather_machine_facts(const std::filesystem::path& root);

/// As sysfs spells it. A GPU is function 0 of its device.
inline std::string pci_address(uint64_t domain, uint64_t bus, uint64_t device) {
  return formatted("{:04x}:{:02x}:{:02x}.0", domain, bus, device);
}

/// The folder in which sysfs describes the device at that address.
inline std::filesystem::path pci_folder(const std::filesystem::path& root, const std::string& address) {
  return root / "sys/bus/pci/devices" / address;
}

}  // namespace lanefold
