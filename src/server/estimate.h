#pragma once

// A memory plan, as `inspect`, `serve --estimate-memory` and the catalog give it.

#include <optional>
#include <string>

#include "base/json.h"
#include "engine/workload.h"

namespace lanefold::server {

constexpr int kLongestContext = 1 << 24;

struct Estimate {
  std::string family;
  Blueprint binding;
  std::optional<int> max_context;  // empty if none fits
  std::string advice;              // empty if the binding fits
};

/// Its name, if there is one.
std::optional<std::string> drafter_of(const Blueprint& blueprint);

Result<Estimate> estimate(const Model& model, const Target& target, const Workload& workload);
Status check_fits(const Estimate& estimate);
Json json_of(const Estimate& estimate);

}  // namespace lanefold::server
