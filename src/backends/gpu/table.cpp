#include "backends/gpu/kernels/ports.h"
#include "backends/gpu/kernels/probes.h"

namespace lanefold::gpu {
namespace {

std::vector<Port> list_ports() {
  constexpr std::array kLists{platform_ports,       embed_ports,         quantized_decode_ports,
                              quantized_tile_ports, narrow_decode_ports, linear_decode_ports,
                              linear_tile_ports,    norm_ports,          rope_ports,
                              attention_ports,      merge_ports,         elementwise_ports,
                              logits_ports,         rejection_ports,     route_ports,
                              fused_moe_ports,      convolution_ports,   scan_ports};
  std::vector<Port> ports;
  for (const auto list : kLists) {
    for (const Port& port : list()) ports.push_back(port);
  }
  return ports;
}

Result<std::unique_ptr<Backend>> open_and_try(const Device& device, const Disabled& disabled) {
  std::unique_ptr<Backend> backend = TRY(GpuBackend::open(device, disabled, launch_stamp));
  if (const Status tried = launch_trial(static_cast<GpuBackend&>(*backend).stream(), device); !tried) {
    return within(formatted("{} ({}) failed a trial launch of code built for {}", device.id, device.architecture,
                            LANEFOLD_BUILT_FOR),
                  tried.error());
  }
  return backend;
}

const std::vector<Port> kPorts = list_ports();
const BackendTable kTable{.kind = platform_kind(),
                          .ports = kPorts,
                          .features = GpuBackend::kFeatures,
                          .built_for = LANEFOLD_BUILT_FOR,
                          .probe = probe_devices,
                          .workspace_bytes = staged_batch_capacity,
                          .open = open_and_try};

}  // namespace

extern "C" [[gnu::visibility("default")]] const BackendExport lanefold_backend{LANEFOLD_VERSION, &kTable};

}  // namespace lanefold::gpu
