#pragma once

// Choosing experts is too little work to be worth compiling for each instruction set.

#include "backends/cpu/call.h"

namespace lanefold {

struct RouteKernel {
  using Served = Route;
  static constexpr std::string_view kName = Route::kName;

  static size_t scratch_bytes(const Route& op, const Site& site);
  static void launch(const Route& op, const CpuCall& call);
};

}  // namespace lanefold
