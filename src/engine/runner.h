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
    int rows = 0;  // tokens read
  };

  Runner(const Limits& limits, Forward forward) : scheduler_(limits), forward_(std::move(forward)) {}
  /// Packs the weights onto the binding's device.
  static Result<Runner> load(Binding binding);

  Result<RequestId> submit(Request request) { return scheduler_.submit(std::move(request)); }
  void cancel(RequestId id) { scheduler_.cancel(id); }
  bool idle() const { return scheduler_.idle(); }

  /// Reserves, runs and commits one batch. An error ends every request that had started.
  Result<Progress> step();

 private:
  Scheduler scheduler_;
  Forward forward_;
};

}  // namespace lanefold
