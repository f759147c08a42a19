#include "engine/runner.h"

namespace lanefold {

Result<Runner> Runner::load(Binding binding) {
  const std::shared_ptr<Plan> plan = TRY(Plan::load(std::move(binding)));
  return Runner(plan->binding().limits, [plan](const Batch& batch) { return plan->run(batch); });
}

Result<Runner::Progress> Runner::step() {
  const Batch& batch = scheduler_.reserve();
  if (batch.rows.empty()) return Progress{};
  Result<std::vector<Choice>> choices = forward_(batch);
  if (!choices) {
    scheduler_.abandon();
    return Failure(std::move(choices).error());
  }
  return Progress{scheduler_.commit(*choices), static_cast<int>(batch.rows.size())};
}

}  // namespace lanefold
