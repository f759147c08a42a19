#pragma once

// Whether a model would load. It comes of binding the model's headers against the device's ports, as loading does.

#include <filesystem>
#include <optional>
#include <string>

#include "engine/workload.h"

namespace lanefold::server {

/// What is not known is empty.
struct LoadVerdict {
  std::string family;
  std::string format;  // that of most of its weights
  std::optional<int> max_context;
  uint64_t weights_bytes = 0;  // as packed for the device, if it is runnable
  bool complete = false;       // its files are all there, and whole
  bool runnable = false;       // they make a model whose every op has a port
  std::optional<bool> fits;
  std::string reason;  // if it would not load

  bool loads() const { return reason.empty(); }
};

/// The workload is taken as it is.
LoadVerdict judge(const Model& model, const Target& target, const Workload& workload);
/// The workload is suited to the model first.
LoadVerdict judge(const std::filesystem::path& path, const Target& target, const Workload& workload);

/// The server's workload, for a model other than the given one: the context is no longer than that model's own limit,
/// and a drafter that can suit only one model gives way to `auto`.
Workload suited_to(const Model& model, Workload workload);

}  // namespace lanefold::server
