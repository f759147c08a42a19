#pragma once

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// Where the states of spans lie, as AttentionPartial describes them.
struct SpanStates {
  int spans;
  float* states;
  float* log_sums;
};

void launch_merge(const GpuCall& call, const SpanStates& from, int heads, WeightId sinks, ValueId out);

}  // namespace lanefold::gpu
