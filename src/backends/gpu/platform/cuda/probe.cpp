#include <cuda_runtime_api.h>

#include <algorithm>

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu {
namespace {

/// Left out of the memory limit, for the kernels' code, graphs and the rounding of allocations.
constexpr size_t kDriverReserve = size_t{512} << 20;

Status check(cudaError_t code, std::string_view doing) {
  if (code == cudaSuccess) return {};
  return fail(ErrorKind::system, "CUDA failed while {}: {}", doing, cudaGetErrorString(code));
}

Result<Device> describe(int index) {
  cudaDeviceProp facts{};
  TRY(check(cudaGetDeviceProperties(&facts, index), "describing a GPU"));
  Device device{.kind = BackendKind::cuda,
                .id = formatted("cuda:{}", index),
                .index = index,
                .name = facts.name,
                .architecture = formatted("sm_{}{}", facts.major, facts.minor),
                .memory_bytes = facts.totalGlobalMem,
                .units = facts.multiProcessorCount,
                .wave_lanes = facts.warpSize,
                .shared_memory_bytes = static_cast<int>(facts.sharedMemPerBlockOptin)};
  if (facts.major < 8) {
    device.unusable = formatted("{} has compute capability {}.{} and lanefold needs 8.0; use --device cpu", device.name,
                                facts.major, facts.minor);
    return device;
  }
  size_t free = 0;
  size_t total = 0;
  const Status opened = check(cudaSetDevice(index), "opening " + device.id).and_then([&] {
    return check(cudaMemGetInfo(&free, &total), "measuring " + device.id);
  });
  if (!opened) device.unusable = opened.error().message;
  device.memory_limit_bytes = free - std::min(free, kDriverReserve);
  return device;
}

}  // namespace

Result<std::vector<Device>> probe_devices() {
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (driver == 0) return fail(ErrorKind::no_device, "CUDA finds no NVIDIA driver; install one, or use --device cpu");
  if (code == cudaErrorInsufficientDriver) {
    return fail(ErrorKind::no_device,
                "the NVIDIA driver supports CUDA {}.{} and this build needs {}; update it, or use --device cpu",
                driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (code != cudaSuccess || count == 0) {
    return fail(ErrorKind::no_device,
                "CUDA finds no GPU ({}); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu",
                cudaGetErrorString(code));
  }
  std::vector<Device> devices;
  devices.reserve(count);
  for (int index = 0; index < count; ++index) devices.push_back(TRY(describe(index)));
  return devices;
}

}  // namespace lanefold::gpu
