#pragma once

// Devices as their runtimes describe them, before any decision.

#include "hardware/report.h"

namespace lanefold {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kGiB = uint64_t{1} << 30;

inline Device radeon_8060s() {
  return {.kind = BackendKind::rocm,
          .id = "rocm:0",
          .name = "AMD Radeon 8060S Graphics",
          .architecture = "gfx1151",
          .memory_bytes = 96 * kGiB,
          .units = 20,
          .wave_lanes = 32,
          .compute_capability = ComputeCapability{11, 5},
          .pci_address = "0000:c5:00.0",
          .memory_kind = MemoryKind::discrete};
}

inline Device nvidia_card(ComputeCapability capability = {9, 0}) {
  return {.kind = BackendKind::cuda,
          .id = "cuda:0",
          .name = "NVIDIA card",
          .memory_bytes = 80 * kGiB,
          .units = 132,
          .compute_capability = capability,
          .pci_address = "0000:01:00.0",
          .memory_kind = MemoryKind::discrete};
}

/// The report of a device that its runtime found.
inline Device reported(const Device& device, std::string_view built_for, const MachineFacts& machine = {}) {
  return report_gpus(machine, {device.kind, built_for, std::vector{device}}).front();
}

inline RuntimeFacts not_built(BackendKind kind) {
  return {.kind = kind, .devices = fail(ErrorKind::no_port, "it was not built; build it")};
}

inline bool holds(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

}  // namespace lanefold
