#pragma once

// The devices that sim can stand for. The build makes one library for each, naming it in LANEFOLD_SIM_TARGET.

#include <string_view>

#include "backends/gpu/platform/mma_layout.h"
#include "hardware/device.h"

namespace lanefold::gpu::sim {

struct Sm80 {
  static constexpr std::string_view kName = "sm_80";
  static constexpr BackendKind kKind = BackendKind::cuda;
  static constexpr int kSharedBytes = 99 * 1024;  // the least of any device that runs sm_80 code
  using Layout = MmaLayout;
};

using Target = LANEFOLD_SIM_TARGET;

}  // namespace lanefold::gpu::sim
