#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/scheduler.h"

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
    int prompt_rows = 0;                // those of them that no request had just drawn
  };

  Runner(const Limits& limits, Forward forward) : scheduler_(limits), forward_(std::move(forward)) {}
  /// Packs the weights onto the binding's device.
  static Result<Runner> load(Binding binding);

  /// A failure leaves the other requests as they were.
  Result<RequestId> submit(Request request);
  void cancel(RequestId id);
  bool idle() const { return scheduler_.idle() && !broken_; }
  /// Pages that hold a running request's tokens. The others are free, or hold the prefix cache.
  int used_pages() const { return scheduler_.used_pages(); }
  int used_slots() const { return scheduler_.used_slots(); }

  /// Reserves, runs and commits one batch. An error ends every request, and the runner is then as new.
  Result<Progress> step();

 private:
  Result<Progress> try_to_step();

  Scheduler scheduler_;
  Forward forward_;
  bool broken_ = false;  // memory ran out in `cancel`, which the next step reports
};

}  // namespace lanefold
