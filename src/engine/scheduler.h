#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/kept_prefix.h"
#include "engine/page_pool.h"
#include "engine/sequence.h"

namespace lanefold {

/// Refuses a prompt that is empty or too long, as Scheduler::submit does. The remedy for the latter is the caller's to
/// add.
Status check_prompt(std::span<const TokenId> prompt, int context);

/// Decides what each step computes. It sees no tensor and no clock, so the same calls always give the same batches.
/// Requests start in order of arrival, each once it can have a slot and all the pages that it may need.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits) : limits_(limits), pools_{PagePool(limits.pages), StatePool(limits)} {}

  Result<RequestId> submit(Request request);
  /// The request gives no more events. One that has ended is left alone. Not for use between reserve and commit.
  void cancel(RequestId id);
  bool idle() const { return waiting_.empty() && running_.empty(); }

  /// The next step's work, which is empty only when idle.
  const Batch& reserve();
  /// Ends the step with a choice for each of its outputs. The events last until the next commit.
  std::span<const Event> commit(std::span<const Choice> choices);
  /// Ends a step that failed, and with it every request that had started.
  void abandon();

  int free_pages() const { return pools_.pages.free_pages(); }
  const StatePool& states() const { return pools_.states; }

 private:
  bool try_to_start(Sequence& sequence);
  void retire(const Sequence& sequence);
  void release(const Sequence& sequence);

  Limits limits_;
  Pools pools_;
  KeptPrefix kept_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // oldest first, which puts those that decode ahead of those that read a prompt
  uint64_t submitted_ = 0;
  Batch batch_;
  std::vector<Event> events_;
};

}  // namespace lanefold
