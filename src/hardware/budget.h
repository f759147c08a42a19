#pragma once

// How much memory a plan may take.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "hardware/device.h"

namespace lanefold {

/// A GPU's memory at this moment. What its driver does not tell is empty.
struct GpuMemory {
  std::optional<uint64_t> own_bytes;   // a card's memory, or an APU's carve-out
  std::optional<uint64_t> free_bytes;  // of that
  uint64_t mappable_bytes = 0;         // the RAM that it may still map (GTT)
};

/// These are functions so that a source is not read when an earlier one applies.
struct MemorySources {
  std::function<GpuMemory(const Device& device)> gpu;
  std::function<Result<uint64_t>()> free_ram;
};

/// sysfs, NVML, /proc/meminfo and the cgroups. None of them creates a GPU context.
MemorySources memory_sources(const std::filesystem::path& root);

/// What a card's limit leaves for the driver: its context, the kernels' code, graphs and the rounding of allocations.
uint64_t driver_reserve(const Device& device);

/// Sets the device's memory limit and its source: the user's limit, or else the rule for its kind of memory.
Status set_budget(Device& device, std::optional<uint64_t> user_limit, const MemorySources& sources);

/// As JSON spells it: "device_free".
std::string_view name_of(BudgetSource source);
/// Where the limit comes from, in words: "free memory less 912.00 MiB for the driver".
std::string explain_budget(const Device& device);

}  // namespace lanefold
