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

Table itemise(const Blueprint& binding) {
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
  if (memory.drafter > 0) add("drafter", memory.drafter, "the whole plan of " + binding.draft.choice.name());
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

Status print_estimate(const Model& model, const Estimate& estimate, bool json) {
  for (const std::string& note : estimate.binding.notes) log_note(note);
  if (!json) return print_plan(model, estimate);
  Json plan = json_of(estimate);
  plan["formats"] = formats_json(estimate.binding);
  return print_json(plan);
}

}  // namespace lanefold
