// Kernels that only tell about the device: the wave width that its code was compiled for, and its time.

#include "backends/gpu/kernels/probes.h"
#include "backends/gpu/platform/platform.h"

namespace lanefold::gpu {
namespace {

constexpr int kThreads = 64;  // a whole wave at either width

KERNEL(kThreads) trial(int* wave_lanes) {
  await_inputs();
  if (thread_index() == 0) *wave_lanes = kWaveLanes;
}

KERNEL(kThreads) stamp(uint64_t* ticks) {
  await_inputs();
  if (thread_index() == 0) *ticks = read_clock();
}

}  // namespace

void launch_stamp(Stream& stream, uint64_t* ticks) { stream.launch(stamp, {.threads = kThreads}, ticks); }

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
