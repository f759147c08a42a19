#pragma once

// All that a kernel may know of its device. Each platform defines the same names; cuda/lanes.h and cuda/matrix.h say
// what they mean.

// Marks the definition of an extern constant that points to host functions. HIP would also put it on the device, where
// they do not exist, unless it is inline there.
#if defined(__HIP_DEVICE_COMPILE__)
#define HOST_ONLY inline
#else
#define HOST_ONLY
#endif

#if defined(LANEFOLD_SIM_MMA)
#include "backends/gpu/platform/sim/mma_matrix.h"
#elif defined(LANEFOLD_SIM_AMD)
#include "backends/gpu/platform/sim/amd_instruction.h"
#elif defined(LANEFOLD_SIM_PLAIN)
#include "backends/gpu/platform/amd_matrix.h"
#elif defined(__HIP__)
#include "backends/gpu/platform/hip/matrix.h"
#else
#include "backends/gpu/platform/cuda/matrix.h"
#endif

#include "backends/gpu/platform/hints.h"
