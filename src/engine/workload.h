#pragma once

#include <optional>

#include "engine/request.h"
#include "models/model.h"
#include "plan/binding.h"

namespace lanefold {

constexpr int kDefaultContext = 32768;

/// What a caller means to ask of a model. The plan's limits follow from it.
struct Workload {
  std::optional<int> context;     // by default the largest that fits, up to kDefaultContext and the model's maximum
  int longest = kDefaultContext;  // a cap on that default
  int sequences = 1;
  int prompt_tokens = kUnlimited;  // the most that wait to be read at once
  int penalty_reach = 0;
  bool scores = false;        // whether prompts' tokens are scored
  bool keeps_prefix = false;  // whether requests do, for which recurrent and windowed layers need snapshots
};

Limits limits_for(const Workload& workload, BackendKind kind, int context);

/// Records and binds the model; the binding's notes include the model's. If not even the shortest context fits the
/// device, this gives that binding, and loading it says what is missing.
Result<Binding> bind_workload(const Model& model, const Target& target, const Workload& workload);

/// Likewise for the largest context that fits, up to `longest`, whatever context the workload asks for.
Result<Binding> bind_largest(const Model& model, const Target& target, const Workload& workload, int longest);

inline bool fits(const Binding& binding) { return binding.memory.total() <= binding.target.device.memory_limit_bytes; }

}  // namespace lanefold
