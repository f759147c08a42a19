#include "backends/gpu/kernels/ports.h"

namespace lanefold::gpu {
namespace {

std::vector<Port> list_ports() {
  constexpr std::array kLists{platform_ports,    packed_matrix_ports, linear_decode_ports, linear_tile_ports,
                              norm_ports,        rope_ports,          attention_ports,     merge_ports,
                              elementwise_ports, logits_ports,        rejection_ports};
  std::vector<Port> ports;
  for (const auto list : kLists) {
    for (const Port& port : list()) ports.push_back(port);
  }
  return ports;
}

const std::vector<Port> kPorts = list_ports();
const BackendTable kTable{.kind = platform_kind(),
                          .ports = kPorts,
                          .features = GpuBackend::kFeatures,
                          .probe = probe_devices,
                          .workspace_bytes = staged_batch_capacity,
                          .open = GpuBackend::open};

}  // namespace

extern "C" [[gnu::visibility("default")]] const BackendExport lanefold_backend{LANEFOLD_VERSION, &kTable};

}  // namespace lanefold::gpu
