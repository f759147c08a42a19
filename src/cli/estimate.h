#pragma once

// A memory plan, as `inspect` and `serve --estimate-memory` show it.

#include <optional>
#include <string>

#include "engine/workload.h"

namespace lanefold {

struct Estimate {
  Binding binding;
  std::optional<int> max_context;  // empty if none fits
  std::string advice;              // empty if the binding fits
};

Result<Estimate> estimate(const Model& model, const Target& target, const Workload& workload);
Status print_estimate(const Model& model, const Estimate& estimate, bool json);

}  // namespace lanefold
