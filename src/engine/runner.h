#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/scheduler.h"
#include "engine/speculation/speculator.h"
#include "engine/workload.h"

namespace lanefold {

/// A scheduler joined to a model. It serves one thread at a time.
class Runner {
 public:
  /// Runs one batch to its end, as Plan::run does.
  using Forward = std::function<Result<std::vector<Choice>>(const Batch& batch)>;

  /// What one step did. It lasts until the next.
  struct Progress {
    std::span<const Event> events;
    std::span<const Account> accounts;  // of all that are running, or that ended in this step
    int rows = 0;                       // tokens read
    int prompt_rows = 0;                // those of them that no request had just drawn, nor guessed
    double drafter_seconds = 0;
  };

  Runner(const Limits& limits, Forward forward, std::unique_ptr<Speculator> speculator = {}, bool recurs = false)
      : scheduler_(limits, recurs), forward_(std::move(forward)), speculator_(std::move(speculator)) {}
  /// Packs the weights onto the blueprint's device.
  static Result<Runner> load(Blueprint blueprint);

  /// A failure leaves the other requests as they were.
  Result<RequestId> submit(Request request);
  void cancel(RequestId id);
  bool idle() const { return scheduler_.idle() && !broken_; }
  /// Pages that hold a running request's tokens. The others are free, or hold the prefix cache.
  int used_pages() const { return scheduler_.used_pages(); }
  int used_slots() const { return scheduler_.used_slots(); }
  /// Empty if there is no drafter.
  std::optional<Verdict> verdict() const { return speculator_ ? std::optional(speculator_->verdict()) : std::nullopt; }

  /// Reserves, runs and commits one batch. An error ends every request, and the runner is then as new.
  Result<Progress> step() { return step(forward_); }
  /// The same, with the batch run by `forward`, which may call the plan in a way of its own.
  Result<Progress> step(const Forward& forward);
  /// Of a runner that was loaded.
  Plan& plan() const { return *plan_; }

 private:
  Result<Progress> try_to_step(const Forward& forward);

  Scheduler scheduler_;
  std::shared_ptr<Plan> plan_;
  Forward forward_;
  std::unique_ptr<Speculator> speculator_;
  bool broken_ = false;  // memory ran out in `cancel`, which the next step reports
};

}  // namespace lanefold
