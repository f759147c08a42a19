#include "cli/estimate.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/sizes.h"
#include "cli/formats.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "hardware/budget.h"

namespace lanefold {
namespace {

/// `largest` is the binding of the longest context that fits, or else of the shortest that there is.
std::string advice_for(const Binding& largest) {
  if (fits(largest)) return formatted("use -c {} or less", largest.limits.context);
  const Device& device = largest.target.device;
  std::vector<std::string_view> remedies;
  if (device.budget_source == BudgetSource::user) {
    remedies.emplace_back("raise --memory-limit");
  } else if (largest.memory.total() + driver_reserve(device) < device.memory_bytes) {
    remedies.emplace_back("close other programs");
  }
  if (largest.limits.sequences > 1 && largest.memory.weights < device.memory_limit_bytes) {
    remedies.emplace_back("lower --parallel");
  }
  if (device.kind != BackendKind::cpu) remedies.emplace_back("try --device cpu");
  remedies.emplace_back("use a smaller model");
  return formatted("even a context of {} needs {}; {}", counted(largest.limits.context, "token"),
                   in_binary_units(largest.memory.total()), joined(remedies, ", or "));
}

Json to_json(const Model& model, const Estimate& estimate) {
  const Binding& binding = estimate.binding;
  const MemoryPlan& memory = binding.memory;
  const Device& device = binding.target.device;
  const uint64_t reserve = driver_reserve(device);
  return {{"family", model.family()},
          {"device", device.id},
          {"context", binding.limits.context},
          {"parallel", binding.limits.sequences},
          {"kv_tokens", binding.limits.pages * kPageTokens},
          {"kv_type", name_of(binding.program.operand_type())},
          {"weights_bytes", memory.weights},
          {"formats", formats_json(binding)},
          {"kv_bytes", memory.kv},
          {"windowed_kv_bytes", memory.windowed_kv},
          {"recurrent_bytes", memory.recurrent},
          {"activations_bytes", memory.pinned + memory.arena},
          {"scratch_bytes", memory.scratch + memory.workspace},
          {"total_bytes", memory.total()},
          {"driver_reserve_bytes", reserve > 0 ? Json(reserve) : Json()},
          {"budget_bytes", device.memory_limit_bytes},
          {"budget_source", name_of(device.budget_source)},
          {"fits", fits(binding)},
          {"max_context", estimate.max_context ? Json(*estimate.max_context) : Json()},
          {"advice", estimate.advice.empty() ? Json() : Json(estimate.advice)}};
}

Table itemise(const Binding& binding) {
  const MemoryPlan& memory = binding.memory;
  const Device& device = binding.target.device;
  Table table;
  const auto add = [&](const std::string& item, uint64_t bytes, const std::string& remark) {
    table.push_back({"", item, formatted("{:>11}", in_binary_units(bytes)), remark});
  };
  add("weights", memory.weights, "as packed for this device");
  const bool shared = binding.limits.pages / binding.limits.sequences * kPageTokens < binding.limits.context;
  add("KV cache", memory.kv - memory.windowed_kv,
      formatted("{} of {}, in {}{}", counted(binding.limits.sequences, "request"),
                counted(binding.limits.context, "token"), name_of(binding.program.operand_type()),
                shared ? formatted(", sharing {}", binding.limits.pages * kPageTokens) : ""));
  const std::string slots = counted(binding.limits.slots, "slot") + ", for the requests and their snapshots";
  if (memory.windowed_kv > 0) {
    add("windowed KV", memory.windowed_kv,
        formatted("the last {} in {}", counted(binding.limits.window, "token"), slots));
  }
  if (memory.recurrent > 0) add("recurrent state", memory.recurrent, "in " + slots);
  add("activations", memory.pinned + memory.arena, "for steps of up to " + counted(binding.limits.rows, "token"));
  add("scratch", memory.scratch + memory.workspace, "the kernels' and the back end's");
  add("total", memory.total(), "all that loading allocates");
  if (const uint64_t reserve = driver_reserve(device); reserve > 0) {
    add("driver", reserve, "allowed for its context and the kernels' code, beside the total");
  }
  add("budget", device.memory_limit_bytes, explain_budget(device));
  return table;
}

Status print_plan(const Model& model, const Estimate& estimate) {
  TRY(print(formatted("{} on {}\n\n", model.family(), printable(describe(estimate.binding.target.device)))));
  TRY(print_table(itemise(estimate.binding)));
  TRY(print_formats(estimate.binding));
  if (!estimate.advice.empty()) return print(formatted("\nIt does not fit: {}.\n", estimate.advice));
  const int largest = estimate.max_context.value_or(estimate.binding.limits.context);
  return print(formatted("\nIt fits. The largest context that does is {}{}.\n", counted(largest, "token"),
                         largest == model.max_context() ? ", which is the model's own limit" : ""));
}

}  // namespace

Result<Estimate> estimate(const Model& model, const Target& target, const Workload& workload) {
  Estimate result{TRY(bind_workload(model, target, workload))};
  Workload least = workload;
  if (workload.shares_pool) least.pool_tokens = 0;
  const Binding largest = TRY(bind_largest(model, target, least, std::min(model.max_context(), kMostTokens)));
  if (fits(largest)) result.max_context = largest.limits.context;
  if (!fits(result.binding)) result.advice = advice_for(largest);
  return result;
}

Status print_estimate(const Model& model, const Estimate& estimate, bool json) {
  for (const std::string& note : estimate.binding.notes) log_note(note);
  return json ? print_json(to_json(model, estimate)) : print_plan(model, estimate);
}

}  // namespace lanefold
