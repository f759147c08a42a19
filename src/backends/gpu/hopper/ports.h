#pragma once

#include <vector>

#include "plan/port.h"

namespace lanefold::gpu {

/// Ports that use the instructions of compute capability 9.0 alone.
std::vector<Port> hopper_attention_ports();
std::vector<Port> hopper_linear_ports();
std::vector<Port> hopper_quantized_ports();

}  // namespace lanefold::gpu
