#pragma once

// While experts are being chosen, the kernel that will run them can already bring in its input. For that, a kernel
// before it must call await_inputs_and_pass_on(): the router's linear if it can, since that is sooner, or else Route's.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// The port that passes on if a Route follows it.
constexpr std::string_view kPassingLinear = "linear_decode";

inline bool precedes_route(const GpuCall& call) {
  return !call.later.empty() && call.later.front().port->op == Route::kName;
}

inline bool follows_passing_linear(const GpuCall& call) {
  return !call.earlier.empty() && call.earlier.back().port->name == kPassingLinear;
}

/// Whether a launch can read `in` before its await_inputs().
inline bool is_passed_on(const GpuCall& call, ValueId in) {
  const auto writes_it = [&](const Stage& stage) { return std::ranges::count(operands_of(stage.op).writes, in) > 0; };
  return call.earlier.size() >= 2 && call.earlier.back().port->op == Route::kName &&
         std::ranges::none_of(call.earlier.last(2), writes_it);
}

}  // namespace lanefold::gpu
