#include <hip/hip_runtime_api.h>

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu {

Result<std::vector<Device>> probe_devices() {
  int count = 0;
  if (const hipError_t code = hipGetDeviceCount(&count); code != hipSuccess || count == 0) {
    return fail(ErrorKind::no_device, "ROCm finds no GPU ({}); check rocminfo, or use --device cpu",
                hipGetErrorString(code));
  }
  std::vector<Device> devices;
  for (int index = 0; index < count; ++index) {
    hipDeviceProp_t facts{};
    if (const hipError_t code = hipGetDeviceProperties(&facts, index); code != hipSuccess)
      return fail(ErrorKind::system, "ROCm failed while describing a GPU: {}", hipGetErrorString(code));
    const std::string_view target = facts.gcnArchName;
    devices.push_back({.kind = BackendKind::rocm,
                       .id = formatted("rocm:{}", index),
                       .index = index,
                       .name = facts.name,
                       .architecture = std::string(target.substr(0, target.find(':'))),
                       .memory_bytes = facts.totalGlobalMem,
                       .memory_limit_bytes = facts.totalGlobalMem / 5 * 4,
                       .units = facts.multiProcessorCount,
                       .wave_lanes = facts.warpSize,
                       .shared_memory_bytes = static_cast<int>(facts.sharedMemPerBlock)});
  }
  return devices;
}

}  // namespace lanefold::gpu
