#pragma once

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu {

/// Runs one tiny kernel, so that a device that cannot run this build's code is refused before any weight is read.
Status launch_trial(Stream& stream, const Device& device);

/// Writes the device's clock, in units of its own, once the launches before this have ended.
void launch_stamp(Stream& stream, uint64_t* ticks);

}  // namespace lanefold::gpu
