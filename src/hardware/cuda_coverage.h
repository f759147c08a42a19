#pragma once

// CUDA code also runs on later devices, so coverage is an ordering. Lists are spelt as CMAKE_CUDA_ARCHITECTURES is.

#include <string_view>

#include "hardware/device.h"

namespace lanefold {

/// Machine code is preferred to PTX, as the driver prefers it. An entry that is not understood, such as `native`,
/// turns a refusal into undetermined.
Coverage cuda_coverage(std::string_view built_for, ComputeCapability device);

/// Whether the ports written in sm_90a instructions may bind: the list has 90 or 90a, and the device is exactly 9.0.
bool runs_sm_90a(std::string_view built_for, ComputeCapability device);

}  // namespace lanefold
