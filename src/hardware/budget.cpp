#include "hardware/budget.h"

#include <algorithm>

#include "base/sizes.h"
#include "hardware/cpu.h"
#include "hardware/machine.h"
#include "hardware/nvml.h"
#include "hardware/system_files.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

struct Budget {
  uint64_t bytes = 0;
  BudgetSource source = BudgetSource::unknown;
};

uint64_t less(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }

GpuMemory read_amd_memory(const fs::path& folder) {
  const auto bytes = [&](std::string_view file) { return leading_number(contents(folder / file)); };
  const std::optional<uint64_t> own = bytes("mem_info_vram_total");
  if (!own) return {};
  return {.own_bytes = own,
          .free_bytes = less(*own, bytes("mem_info_vram_used").value_or(0)),
          .mappable_bytes = less(bytes("mem_info_gtt_total").value_or(0), bytes("mem_info_gtt_used").value_or(0))};
}

GpuMemory read_nvidia_memory(const Device& device) {
  // NVIDIA's integrated GPUs have no carve-out, and can map all RAM.
  if (device.memory_kind == MemoryKind::integrated) return {.own_bytes = 0, .mappable_bytes = device.memory_bytes};
  const std::vector<NvmlGpu> gpus = read_nvml();
  const auto gpu = std::ranges::find(gpus, device.pci_address, &NvmlGpu::pci_address);
  return gpu != gpus.end() ? GpuMemory{gpu->total_bytes, gpu->free_bytes} : GpuMemory{};
}

Budget card_budget(const Device& device, const GpuMemory& memory) {
  if (device.memory_bytes == 0) return {};
  // A partition of a card has less than the whole card has free.
  const uint64_t free = std::min(memory.free_bytes.value_or(device.memory_bytes), device.memory_bytes);
  return {less(free, driver_reserve(device)),
          memory.free_bytes ? BudgetSource::device_free : BudgetSource::device_total};
}

/// ROCm allocates from the carve-out or from GTT and not from both, so the two never add up.
Budget apu_budget(const Device& device, const GpuMemory& memory, uint64_t free_ram) {
  const uint64_t pool =
      std::max(memory.own_bytes.value_or(device.memory_bytes), std::min(memory.mappable_bytes, free_ram));
  return {pool * 4 / 5, BudgetSource::integrated};
}

Result<Budget> own_budget(const Device& device, const MemorySources& sources) {
  switch (device.memory_kind) {
    case MemoryKind::discrete: return card_budget(device, sources.gpu(device));
    case MemoryKind::integrated: {
      const uint64_t free_ram = TRY(sources.free_ram());
      return apu_budget(device, sources.gpu(device), free_ram);
    }
    case MemoryKind::unified: return Budget{device.memory_bytes, BudgetSource::unified};
    case MemoryKind::host: return Budget{TRY(sources.free_ram()), BudgetSource::host};
  }
  __builtin_unreachable();
}

}  // namespace

MemorySources memory_sources(const fs::path& root) {
  return {.gpu =
              [root](const Device& device) {
                return device.kind == BackendKind::rocm ? read_amd_memory(pci_folder(root, device.pci_address))
                                                        : read_nvidia_memory(device);
              },
          .free_ram = [root] { return describe_cpu(gather_cpu_facts(root)).map(&Device::memory_limit_bytes); }};
}

uint64_t driver_reserve(const Device& device) {
  constexpr uint64_t kFixed = uint64_t{384} << 20;
  constexpr uint64_t kPerMultiprocessor = uint64_t{4} << 20;  // a context holds a stack for every resident thread
  return device.memory_kind == MemoryKind::discrete ? kFixed + kPerMultiprocessor * device.units : 0;
}

Status set_budget(Device& device, std::optional<uint64_t> user_limit, const MemorySources& sources) {
  const Budget budget = user_limit ? Budget{*user_limit, BudgetSource::user} : TRY(own_budget(device, sources));
  device.memory_limit_bytes = budget.bytes;
  device.budget_source = budget.source;
  return {};
}

std::string_view name_of(BudgetSource source) {
  switch (source) {
    case BudgetSource::unknown: return "unknown";
    case BudgetSource::user: return "user";
    case BudgetSource::device_free: return "device_free";
    case BudgetSource::device_total: return "device_total";
    case BudgetSource::integrated: return "integrated";
    case BudgetSource::unified: return "unified";
    case BudgetSource::host: return "host";
  }
  __builtin_unreachable();
}

std::string explain_budget(const Device& device) {
  const std::string reserve = in_binary_units(driver_reserve(device));
  switch (device.budget_source) {
    case BudgetSource::unknown: return "the device's memory is not known";
    case BudgetSource::user: return "set by --memory-limit or LANEFOLD_MEMORY_LIMIT";
    case BudgetSource::device_free: return formatted("free memory less {} for the driver", reserve);
    case BudgetSource::device_total:
      return formatted("all memory less {} for the driver, which does not tell how much is free", reserve);
    case BudgetSource::integrated: return "80% of the larger of the carve-out and the free RAM that the GPU can map";
    case BudgetSource::unified: return "unified memory";
    case BudgetSource::host: return "available RAM, within any cgroup's limit";
  }
  __builtin_unreachable();
}

}  // namespace lanefold
