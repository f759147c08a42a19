#include "hardware/nvml.h"

#include <dlfcn.h>

#include <array>

#include "hardware/machine.h"

namespace lanefold {
namespace {

// The layouts of nvmlPciInfo_t and nvmlMemory_t, so that a build without the CUDA toolkit can describe a GPU too.
struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

/// Whether the library has the function, and it succeeded.
template <class... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

/// Stays loaded and started, since starting it takes as long as starting CUDA.
void* start_library() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  return library != nullptr && call(library, "nvmlInit_v2") ? library : nullptr;
}

std::optional<NvmlGpu> read_gpu(void* library, unsigned index) {
  void* handle = nullptr;
  PciInfo pci{};
  if (!call(library, "nvmlDeviceGetHandleByIndex_v2", index, &handle) ||
      !call(library, "nvmlDeviceGetPciInfo_v3", handle, &pci)) {
    return std::nullopt;
  }
  NvmlGpu gpu{.pci_address = pci_address(pci.domain, pci.bus, pci.device)};
  if (std::array<char, 96> name{}; call(library, "nvmlDeviceGetName", handle, name.data(), unsigned{name.size()})) {
    gpu.name = name.data();
  }
  if (ComputeCapability found;
      call(library, "nvmlDeviceGetCudaComputeCapability", handle, &found.major, &found.minor)) {
    gpu.compute_capability = found;
  }
  if (Memory memory{}; call(library, "nvmlDeviceGetMemoryInfo", handle, &memory)) {
    gpu.total_bytes = memory.total;
    gpu.free_bytes = memory.free;
  }
  return gpu;
}

}  // namespace

std::vector<NvmlGpu> read_nvml() {
  static void* const library = start_library();
  unsigned count = 0;
  if (library == nullptr || !call(library, "nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<NvmlGpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    if (std::optional<NvmlGpu> gpu = read_gpu(library, index)) gpus.push_back(std::move(*gpu));
  }
  return gpus;
}

}  // namespace lanefold
