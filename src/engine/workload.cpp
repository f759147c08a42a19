#include "engine/workload.h"

#include <algorithm>
#include <numeric>

namespace lanefold {
namespace {

/// A request leaves up to three snapshots. The plan has one slot for each sequence's, and these.
constexpr int kSpareSnapshots = 2;
/// So that a server scores a prompt at a fair speed without planning logits for every row.
constexpr int kServedOutputs = 32;
constexpr int kMostPoolTokens = 1 << 30;  // a slot's number is an int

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

/// Guesses pay only while a step is bound by memory, which on any device ends at about 64 rows.
int guess_rows(const Workload& workload) {
  constexpr int kMostGuessRows = 56;
  if (workload.draft.kind == DrafterKind::off) return 0;
  return std::min(workload.sequences * (kMostBlockRows - 1), kMostGuessRows);
}

/// Windowed caches get a pool of their own where that saves memory.
Limits with_slots(Limits limits, const Program& program, const Workload& workload) {
  limits.slots = workload.sequences + (workload.keeps_prefix ? workload.sequences + kSpareSnapshots : 0);
  if (!program.states().empty()) limits.slots += std::min(workload.sequences, guess_rows(workload));
  for (const Cache& cache : program.caches()) limits.window = std::max(limits.window, cache.window);
  if (limits.window >= limits.context || limits.window_pages() >= limits.pages) limits.window = 0;
  if (limits.window == 0 && program.states().empty()) limits.slots = 0;
  return limits;
}

Result<Blueprint> bind_context(const Model& model, const Target& target, const Workload& workload, int context) {
  Recording recording =
      TRY(model.record(context, workload.draft.kind == DrafterKind::mtp ? Part::tapped_model : Part::model));
  const Limits limits = with_slots(limits_for(workload, target.table->kind, context), recording.program, workload);
  Binding binding = TRY(bind_program(std::move(recording.program), target, limits));
  binding.notes.insert(binding.notes.begin(), recording.notes.begin(), recording.notes.end());
  DraftPlan draft = TRY(plan_drafter(workload.draft, model, recording.hidden, binding));
  return Blueprint{std::move(binding), std::move(draft)};
}

/// The binding for the most pages, up to `most` tokens, that fits; or else that for `least`.
template <class Bind>
Result<Blueprint> bind_most(int least, int most, const Bind& bind) {
  Blueprint best = TRY(bind(most));
  if (fits(best) || most <= least) return best;

  best = TRY(bind(least));
  if (!fits(best)) return best;
  int enough = divide_up(least, kPageTokens);
  int too_many = divide_up(most, kPageTokens);
  while (too_many - enough > 1) {
    const int middle = std::midpoint(enough, too_many);
    Blueprint trial = TRY(bind(middle * kPageTokens));
    if (fits(trial)) {
      enough = middle;
      best = std::move(trial);
    } else {
      too_many = middle;
    }
  }
  return best;
}

/// The context is chosen as if for one request. The pool leaves memory over, for other models and other programs.
Result<Blueprint> bind_shared_pool(const Model& model, const Target& target, Workload workload) {
  workload.pool_tokens = 0;
  Blueprint least = TRY(bind_workload(model, target, workload));
  if (!fits(least)) return least;
  Target sparing = target;
  sparing.device.memory_limit_bytes = std::midpoint<uint64_t>(least.memory.total(), target.device.memory_limit_bytes);
  const int context = least.limits.context;
  const int64_t all = int64_t{workload.sequences} * round_up(context, kPageTokens);
  Blueprint binding =
      TRY(bind_most(context, static_cast<int>(std::min<int64_t>(all, kMostPoolTokens)), [&](int tokens) {
        workload.pool_tokens = tokens;
        return bind_context(model, sparing, workload, context);
      }));
  binding.target = target;
  return binding;
}

/// Settles which drafter `automatic` is, and gives what `bind` makes of that workload.
template <class Bind>
Result<Blueprint> bind_with_default_drafter(const Model& model, Workload workload, const Bind& bind) {
  std::string obstacle;
  if (model.has_prediction_head()) {
    workload.draft.kind = DrafterKind::mtp;
    Result<Blueprint> with_head = bind(workload);
    if (with_head && fits(*with_head)) return with_head;
    obstacle = with_head ? "it does not fit in memory" : with_head.error().message;
  }
  workload.draft.kind = DrafterKind::lookup;
  Blueprint blueprint = TRY(bind(workload));
  if (!obstacle.empty()) blueprint.notes.push_back("the multi-token prediction head is not loaded: " + obstacle);
  return blueprint;
}

}  // namespace

Limits limits_for(const Workload& workload, BackendKind kind, int context) {
  // A scored row has logits for the whole vocabulary, which outweigh all its other activations.
  const int64_t budget = row_budget(kind) / (workload.scores ? 4 : 1);
  const int64_t waiting = std::min<int64_t>(workload.prompt_tokens, int64_t{context} * workload.sequences);
  const int draws = workload.sequences + guess_rows(workload);
  const int rows = std::max(static_cast<int>(std::min(budget, waiting)), draws);
  const int outputs = std::max(draws, workload.echoes ? std::min(kServedOutputs, rows) : 0);
  const int pages = divide_up(context, kPageTokens);
  return {.rows = rows,
          .sequences = workload.sequences,
          .outputs = workload.scores ? rows : outputs,
          .context = context,
          .pages = workload.pool_tokens ? std::max(pages, divide_up(*workload.pool_tokens, kPageTokens))
                                        : workload.sequences * pages,
          .adjustments = draws * (std::min(workload.penalty_reach, context) + workload.biases),
          .masks = workload.constrained};
}

Result<Blueprint> bind_workload(const Model& model, const Target& target, const Workload& workload) {
  if (workload.draft.kind == DrafterKind::automatic) {
    return bind_with_default_drafter(model, workload,
                                     [&](const Workload& it) { return bind_workload(model, target, it); });
  }
  if (workload.shares_pool && !workload.pool_tokens) return bind_shared_pool(model, target, workload);
  const int pool = workload.pool_tokens.value_or(0) > 0 ? *workload.pool_tokens : kUnlimited;
  if (workload.context > pool) {
    return fail(ErrorKind::bad_input, "a KV cache of {} tokens cannot hold a context of {}; raise it, or lower -c",
                pool, *workload.context);
  }
  if (workload.context) return bind_context(model, target, workload, *workload.context);
  return bind_largest(model, target, workload,
                      std::min({kDefaultContext, workload.longest, model.max_context(), pool}));
}

Result<Blueprint> bind_largest(const Model& model, const Target& target, const Workload& workload, int longest) {
  if (workload.draft.kind == DrafterKind::automatic) {
    return bind_with_default_drafter(model, workload,
                                     [&](const Workload& it) { return bind_largest(model, target, it, longest); });
  }
  return bind_most(kPageTokens, longest, [&](int context) { return bind_context(model, target, workload, context); });
}

}  // namespace lanefold
