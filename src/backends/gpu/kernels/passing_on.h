#pragma once

// While a router's linear runs, the mixture behind it can already bring in its own input. For that, the linear must
// let it start only after await_inputs_alone().

#include "backends/gpu/gpu_backend.h"

namespace lanefold::gpu {

/// The port that passes on if a mixture follows it.
constexpr std::string_view kPassingLinear = "narrow_decode";

inline bool precedes_mixture(const GpuCall& call) {
  return !call.later.empty() && call.later.front().port->op == FusedRoutedMoe::kName;
}

/// Whether a FusedRoutedMoe can read `in` before its await_inputs().
inline bool is_passed_on(const GpuCall& call, ValueId in) {
  return !call.earlier.empty() && call.earlier.back().port->name == kPassingLinear &&
         std::ranges::count(operands_of(call.earlier.back().op).writes, in) == 0;
}

}  // namespace lanefold::gpu
