#pragma once

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu {

/// Runs one tiny kernel, so that a device that cannot run this build's code is refused before any weight is read.
Status launch_trial(Stream& stream, const Device& device);

}  // namespace lanefold::gpu
