// Choosing experts, with a block for each row.

#include "backends/gpu/kernels/route.h"

namespace lanefold::gpu {
namespace {

KERNEL(kRouteThreads) route(RouteArguments a) {
  const Ballot ballot(&shared_memory<std::byte>(), a, block_x());
  await_inputs();
  ballot.choose();
  ballot.publish();
}

struct RouteKernel {
  static constexpr std::string_view kName = Route::kName;

  static void launch(const Route& op, const GpuCall& call) {
    const RouteArguments a = arguments_of(call, op);
    call.stream->launch(route, {{call.rows}, kRouteThreads, static_cast<size_t>(Ballot::bytes(op, a.experts))}, a);
  }
};

}  // namespace

std::vector<Port> route_ports() { return {gpu_port<Route, RouteKernel>()}; }

}  // namespace lanefold::gpu
