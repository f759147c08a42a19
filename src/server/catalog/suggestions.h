#pragma once

#include <string_view>
#include <vector>

#include "engine/workload.h"

namespace lanefold::server {

/// A hub model to start with. Its size and verdict are those of a well-known shape, so nothing is asked of the hub.
struct Suggestion {
  std::string_view id;
  std::string_view description;
  uint64_t size_bytes = 0;
  bool fits = false;
};

/// Those that have ports on the target, smallest first.
std::vector<Suggestion> suggest_models(const Target& target, const Workload& workload);

}  // namespace lanefold::server
