// The trial launch. It tells the wave width that the device's code was compiled for.

#include "backends/gpu/kernels/trial.h"
#include "backends/gpu/platform/platform.h"

namespace lanefold::gpu {
namespace {

constexpr int kThreads = 64;  // a whole wave at either width

KERNEL(kThreads) trial(int* wave_lanes) {
  await_inputs();
  if (thread_index() == 0) *wave_lanes = kWaveLanes;
}

}  // namespace

Status launch_trial(Stream& stream, const Device& device) {
  int wave_lanes = 0;
  std::byte* answer = TRY(stream.allocate(sizeof wave_lanes));
  stream.launch(trial, {.threads = kThreads}, reinterpret_cast<int*>(answer));
  stream.copy({answer, sizeof wave_lanes}, reinterpret_cast<std::byte*>(&wave_lanes));
  TRY(stream.finish());
  if (wave_lanes == device.wave_lanes) return {};
  return fail(ErrorKind::no_device, "its waves have {} lanes and the kernels were compiled for {}; build again for {}",
              device.wave_lanes, wave_lanes, device.architecture);
}

}  // namespace lanefold::gpu
