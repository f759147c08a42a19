// Nothing here may create a context, as hipSetDevice and hipMemGetInfo would.

#include <hip/hip_runtime_api.h>

#include "backends/gpu/platform/runtime.h"
#include "hardware/machine.h"

namespace lanefold::gpu {
namespace {

Result<Device> describe(int index) {
  hipDeviceProp_t facts{};
  if (const hipError_t code = hipGetDeviceProperties(&facts, index); code != hipSuccess) {
    return fail(ErrorKind::no_device, "ROCm cannot describe rocm:{} ({}); check rocminfo", index,
                hipGetErrorString(code));
  }
  return Device{.kind = BackendKind::rocm,
                .id = formatted("rocm:{}", index),
                .index = index,
                .name = facts.name,
                .architecture = facts.gcnArchName,
                .memory_bytes = facts.totalGlobalMem,
                .units = facts.multiProcessorCount,
                .wave_lanes = facts.warpSize,
                .shared_memory_bytes = static_cast<int>(facts.sharedMemPerBlock),
                .pci_address = pci_address(facts.pciDomainID, facts.pciBusID, facts.pciDeviceID),
                .memory_kind = facts.integrated != 0 ? MemoryKind::integrated : MemoryKind::discrete};
}

}  // namespace

Result<std::vector<Device>> probe_devices() {
  int count = 0;
  if (const hipError_t code = hipGetDeviceCount(&count); code != hipSuccess || count == 0) {
    return fail(ErrorKind::no_device, "ROCm finds no GPU ({}); check rocminfo and HIP_VISIBLE_DEVICES",
                hipGetErrorString(code));
  }
  std::vector<Device> devices;
  devices.reserve(count);
  for (int index = 0; index < count; ++index) devices.push_back(TRY(describe(index)));
  return devices;
}

}  // namespace lanefold::gpu
