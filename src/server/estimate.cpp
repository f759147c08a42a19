#include "server/estimate.h"

#include <nlohmann/json.hpp>

#include "base/sizes.h"
#include "hardware/budget.h"

namespace lanefold::server {
namespace {

/// `largest` is the binding of the longest context that fits, or else of the shortest that there is.
std::string advice_for(const Binding& largest) {
  if (fits(largest)) return formatted("use -c {} or less", largest.limits.context);
  const Device& device = largest.target.device;
  std::string remedies;
  if (device.budget_source == BudgetSource::user) {
    remedies += "raise --memory-limit, or ";
  } else if (largest.memory.total() + driver_reserve(device) < device.memory_bytes) {
    remedies += "close other programs, or ";
  }
  if (largest.limits.sequences > 1 && largest.memory.weights < device.memory_limit_bytes) {
    remedies += "lower --parallel, or ";
  }
  if (device.kind != BackendKind::cpu) remedies += "try --device cpu, or ";
  const int context = largest.limits.context;
  return formatted("even a context of {} token{} needs {}; {}use a smaller model", context, context == 1 ? "" : "s",
                   in_binary_units(largest.memory.total()), remedies);
}

}  // namespace

std::optional<std::string> drafter_of(const Blueprint& blueprint) {
  const DraftChoice& choice = blueprint.draft.choice;
  return choice.kind == DrafterKind::off ? std::nullopt : std::optional(choice.name());
}

Result<Estimate> estimate(const Model& model, const Target& target, const Workload& workload) {
  Estimate result{std::string(model.family()), TRY(bind_workload(model, target, workload))};
  Workload least = workload;
  if (workload.shares_pool) least.pool_tokens = 0;
  const Binding largest = TRY(bind_largest(model, target, least, std::min(model.max_context(), kLongestContext)));
  if (fits(largest)) result.max_context = largest.limits.context;
  if (!fits(result.binding)) result.advice = advice_for(largest);
  return result;
}

Status check_fits(const Estimate& estimate) {
  if (fits(estimate.binding)) return {};
  return fail(ErrorKind::out_of_memory, "the model does not fit in memory: {}", estimate.advice);
}

Json json_of(const Estimate& estimate) {
  const Binding& binding = estimate.binding;
  const MemoryPlan& memory = binding.memory;
  const Device& device = binding.target.device;
  const uint64_t reserve = driver_reserve(device);
  const std::optional<std::string> drafter = drafter_of(estimate.binding);
  return {{"family", estimate.family},
          {"device", device.id},
          {"context", binding.limits.context},
          {"parallel", binding.limits.sequences},
          {"kv_tokens", binding.limits.pages * kPageTokens},
          {"kv_type", name_of(binding.program.operand_type())},
          {"weights_bytes", memory.weights},
          {"kv_bytes", memory.kv},
          {"windowed_kv_bytes", memory.windowed_kv},
          {"recurrent_bytes", memory.recurrent},
          {"activations_bytes", memory.pinned + memory.arena},
          {"scratch_bytes", memory.scratch + memory.workspace},
          {"drafter", drafter ? Json(*drafter) : Json()},
          {"drafter_bytes", memory.drafter},
          {"total_bytes", memory.total()},
          {"driver_reserve_bytes", reserve > 0 ? Json(reserve) : Json()},
          {"budget_bytes", device.memory_limit_bytes},
          {"budget_source", name_of(device.budget_source)},
          {"fits", fits(binding)},
          {"max_context", estimate.max_context ? Json(*estimate.max_context) : Json()},
          {"advice", estimate.advice.empty() ? Json() : Json(estimate.advice)}};
}

}  // namespace lanefold::server
