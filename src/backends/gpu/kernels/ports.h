#pragma once

// Each kernel file's rows of the port table, in order of preference.

#include <vector>

#include "backends/gpu/gpu_backend.h"

namespace lanefold::gpu {

std::vector<Port> attention_ports();
std::vector<Port> convolution_ports();
std::vector<Port> elementwise_ports();
std::vector<Port> embed_ports();
std::vector<Port> fused_moe_ports();
std::vector<Port> linear_decode_ports();
std::vector<Port> linear_tile_ports();
std::vector<Port> logits_ports();
std::vector<Port> merge_ports();
std::vector<Port> narrow_decode_ports();
std::vector<Port> norm_ports();
std::vector<Port> quantized_decode_ports();
std::vector<Port> quantized_tile_ports();
std::vector<Port> rejection_ports();
std::vector<Port> rope_ports();
std::vector<Port> route_ports();
std::vector<Port> scan_ports();

template <class OpType, class Kernel>
constexpr Port gpu_port() {
  return make_port<OpType, GpuCall, Kernel>();
}

}  // namespace lanefold::gpu
