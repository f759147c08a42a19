#pragma once

// Whether a model would load. It comes of binding the model's headers against the device's ports, as loading does.

#include <filesystem>
#include <optional>
#include <string>

#include "engine/workload.h"

namespace lanefold::server {

/// What is not known is empty.
struct Verdict {
  std::string family;
  std::string format;  // that of most of its weights
  std::optional<int> max_context;
  uint64_t weights_bytes = 0;  // as packed for the device, if it is runnable
  bool complete = false;  // its files are all there, and whole
  bool runnable = false;  // they make a model whose every op has a port
  std::optional<bool> fits;
  std::string reason;  // if it would not load

  bool loads() const { return reason.empty(); }
};

Verdict judge(const Model& model, const Target& target, Workload workload);
/// A context that is beyond the model's own limit is lowered to that.
Verdict judge(const std::filesystem::path& path, const Target& target, const Workload& workload);

Workload within_reach(Workload workload, const Model& model);

}  // namespace lanefold::server
