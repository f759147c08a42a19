#include "engine/runner.h"

#include <new>

namespace lanefold {
namespace {

Failure no_memory() { return fail(ErrorKind::out_of_memory, "the machine is out of memory"); }

}  // namespace

Result<Runner> Runner::load(Blueprint blueprint) {
  DraftPlan draft = std::move(blueprint.draft);
  const std::shared_ptr<Plan> plan = TRY(Plan::load(std::move(blueprint)));
  std::unique_ptr<Speculator> speculator = TRY(load_speculator(std::move(draft), plan));
  Runner runner(
      plan->binding().limits, [plan](const Batch& batch) { return plan->run(batch); }, std::move(speculator),
      !plan->binding().program.states().empty());
  runner.plan_ = plan;
  return runner;
}

Result<RequestId> Runner::submit(Request request) {
  try {
    return scheduler_.submit(std::move(request));
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
}

void Runner::cancel(RequestId id) {
  try {
    if (!broken_) scheduler_.cancel(id);
  } catch (const std::bad_alloc&) {
    broken_ = true;
  }
}

Result<Runner::Progress> Runner::step(const Forward& forward) {
  try {
    if (!broken_) {
      Result<Progress> progress = try_to_step(forward);
      if (!progress) scheduler_.abandon();
      return progress;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): reported below, like one in `cancel`
  }
  scheduler_.abandon();
  broken_ = false;
  return no_memory();
}

Result<Runner::Progress> Runner::try_to_step(const Forward& forward) {
  Status proposed;
  const auto propose = [&](std::span<Draft> drafts) { proposed = speculator_->propose(drafts); };
  const Batch& batch = speculator_ ? scheduler_.reserve(std::ref(propose)) : scheduler_.reserve();
  TRY(std::move(proposed));
  if (batch.rows.empty()) return Progress{};
  const std::span<const Event> events = scheduler_.commit(TRY(forward(batch)));
  Progress progress{events, scheduler_.accounts(), static_cast<int>(batch.rows.size()), scheduler_.prompt_rows()};
  if (speculator_) {
    progress.drafter_seconds =
        TRY(speculator_->finish_step(batch, scheduler_.readers(), static_cast<int>(events.size())));
  }
  return progress;
}

}  // namespace lanefold
