#pragma once

#include <optional>

#include "engine/request.h"
#include "engine/speculation/draft_plan.h"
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
  int biases = 0;             // the most in one request
  bool constrained = false;   // whether requests may have a Constraint
  bool scores = false;        // whether prompts' tokens are scored
  bool keeps_prefix = false;  // whether requests do, for which recurrent and windowed layers need snapshots
  bool echoes = false;        // whether some requests score theirs, which may then take more steps
  /// Whether the sequences may share a KV cache that is too small for them all at full length, and be pre-empted.
  /// Unless `pool_tokens` gives its size, it holds one context, and more in up to half of the memory that is then left.
  bool shares_pool = false;
  std::optional<int> pool_tokens;
  DraftChoice draft;
};

/// A model and its drafter, bound. The memory plan and the notes cover both.
struct Blueprint : Binding {
  DraftPlan draft;
};

/// The most biases in one request of a server's.
constexpr int kMostBiases = 1024;

/// All that a server's requests may ask for.
inline const Workload kAnyRequest{
    .penalty_reach = kUnlimited, .biases = kMostBiases, .constrained = true, .keeps_prefix = true, .echoes = true};

Limits limits_for(const Workload& workload, BackendKind kind, int context);

/// Records and binds the model; the binding's notes include the model's. If not even the shortest context fits the
/// device, this gives that binding, and loading it says what is missing.
Result<Blueprint> bind_workload(const Model& model, const Target& target, const Workload& workload);

/// Likewise for the largest context that fits, up to `longest`, whatever context the workload asks for.
Result<Blueprint> bind_largest(const Model& model, const Target& target, const Workload& workload, int longest);

inline bool fits(const Binding& binding) { return binding.memory.total() <= binding.target.device.memory_limit_bytes; }

}  // namespace lanefold
