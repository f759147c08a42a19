#include "engine/workload.h"

#include <algorithm>

namespace lanefold {
namespace {

/// Enough rows for a matrix product to reach the device's peak, and no more, since activations grow with them.
int row_budget(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return 512;
    case BackendKind::cuda:
    case BackendKind::rocm:
    case BackendKind::metal: return 2048;
  }
  __builtin_unreachable();
}

/// Windowed caches get a pool of their own where that saves memory.
Limits with_slots(Limits limits, const Program& program, const Workload& workload) {
  limits.slots = workload.sequences * (workload.keeps_prefix ? 2 : 1);
  for (const Cache& cache : program.caches()) limits.window = std::max(limits.window, cache.window);
  if (limits.window >= limits.context || limits.window_pages() >= limits.pages) limits.window = 0;
  if (limits.window == 0 && program.states().empty()) limits.slots = 0;
  return limits;
}

Result<Binding> bind_context(const Model& model, const Target& target, const Workload& workload, int context) {
  Recording recording = TRY(model.record(context));
  const Limits limits = with_slots(limits_for(workload, target.table->kind, context), recording.program, workload);
  Binding binding = TRY(bind_program(std::move(recording.program), target, limits));
  binding.notes.insert(binding.notes.begin(), recording.notes.begin(), recording.notes.end());
  return binding;
}

}  // namespace

Limits limits_for(const Workload& workload, BackendKind kind, int context) {
  // A scored row has logits for the whole vocabulary, which outweigh all its other activations.
  const int64_t budget = row_budget(kind) / (workload.scores ? 4 : 1);
  const int64_t waiting = std::min<int64_t>(workload.prompt_tokens, int64_t{context} * workload.sequences);
  const int rows = std::max(static_cast<int>(std::min(budget, waiting)), workload.sequences);
  return {.rows = rows,
          .sequences = workload.sequences,
          .outputs = workload.scores ? rows : workload.sequences,
          .context = context,
          .pages = workload.sequences * divide_up(context, kPageTokens),
          .adjustments = workload.sequences * std::min(workload.penalty_reach, context)};
}

Result<Binding> bind_workload(const Model& model, const Target& target, const Workload& workload) {
  if (workload.context) return bind_context(model, target, workload, *workload.context);
  return bind_largest(model, target, workload, std::min({kDefaultContext, workload.longest, model.max_context()}));
}

Result<Binding> bind_largest(const Model& model, const Target& target, const Workload& workload, int longest) {
  Binding best = TRY(bind_context(model, target, workload, longest));
  if (fits(best) || longest <= kPageTokens) return best;

  best = TRY(bind_context(model, target, workload, kPageTokens));
  if (!fits(best)) return best;
  int enough = 1;  // pages
  int too_many = divide_up(longest, kPageTokens);
  while (too_many - enough > 1) {
    const int middle = (enough + too_many) / 2;
    Binding trial = TRY(bind_context(model, target, workload, middle * kPageTokens));
    if (fits(trial)) {
      enough = middle;
      best = std::move(trial);
    } else {
      too_many = middle;
    }
  }
  return best;
}

}  // namespace lanefold
