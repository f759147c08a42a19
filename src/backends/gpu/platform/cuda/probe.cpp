// Nothing here may create a context, as cudaSetDevice and cudaMemGetInfo would: one takes hundreds of megabytes.

#include <cuda_runtime_api.h>

#include "backends/gpu/platform/runtime.h"
#include "hardware/machine.h"

namespace lanefold::gpu {
namespace {

Result<Device> describe(int index) {
  cudaDeviceProp facts{};
  if (const cudaError_t code = cudaGetDeviceProperties(&facts, index); code != cudaSuccess) {
    return fail(ErrorKind::no_device, "CUDA cannot describe cuda:{} ({}); check nvidia-smi", index,
                cudaGetErrorString(code));
  }
  return Device{.kind = BackendKind::cuda,
                .id = formatted("cuda:{}", index),
                .index = index,
                .name = facts.name,
                .memory_bytes = facts.totalGlobalMem,
                .units = facts.multiProcessorCount,
                .wave_lanes = facts.warpSize,
                .shared_memory_bytes = static_cast<int>(facts.sharedMemPerBlockOptin),
                .compute_capability = ComputeCapability{facts.major, facts.minor},
                .pci_address = pci_address(facts.pciDomainID, facts.pciBusID, facts.pciDeviceID),
                .memory_kind = facts.integrated != 0 ? MemoryKind::integrated : MemoryKind::discrete};
}

}  // namespace

Result<std::vector<Device>> probe_devices() {
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (driver == 0) return fail(ErrorKind::no_device, "CUDA finds no NVIDIA driver (libcuda.so.1); install one");
  if (code == cudaErrorInsufficientDriver) {
    return fail(ErrorKind::no_device, "the NVIDIA driver supports CUDA {}.{} and this build needs {}; update it",
                driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (code != cudaSuccess || count == 0) {
    return fail(ErrorKind::no_device, "CUDA finds no GPU ({}); check nvidia-smi and CUDA_VISIBLE_DEVICES",
                cudaGetErrorString(code));
  }
  std::vector<Device> devices;
  devices.reserve(count);
  for (int index = 0; index < count; ++index) devices.push_back(TRY(describe(index)));
  return devices;
}

}  // namespace lanefold::gpu
