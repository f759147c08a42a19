#pragma once

// All that a kernel may know of its device. Each platform defines the same names; cuda/lanes.h and cuda/matrix.h say
// what they mean.

#if defined(LANEFOLD_SIM_TARGET)
#include "backends/gpu/platform/sim/lanes.h"
#include "backends/gpu/platform/sim/matrix.h"
#else
#include "backends/gpu/platform/cuda/lanes.h"
#include "backends/gpu/platform/cuda/matrix.h"
#endif
