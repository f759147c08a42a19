#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "engine/sequence.h"

namespace lanefold {

/// A stream waits a whole step for each token, so beside one, prompts get the row budget divided by this.
constexpr int kShareBesideStreams = 4;

/// Decides what each step computes. It sees no tensor and no clock, so the same calls always give the same batches.
/// Requests start in order of arrival, each once its prompt has pages, and take more as they grow. When none is left,
/// the youngest gives its own back and waits. So the oldest always ends, and each becomes the oldest in turn.
class Scheduler {
 public:
  /// Fills in the drafts of a step's streams. There are none in a step that reads a prompt.
  using Propose = std::function<void(std::span<Draft> drafts)>;

  /// `recurs` says whether the model has recurrent layers.
  explicit Scheduler(const Limits& limits, bool recurs = false) : limits_(limits), recurs_(recurs), cache_(limits) {}

  Result<RequestId> submit(Request request);
  /// The request gives no more events. One that has ended is left alone. Not for use between reserve and commit.
  void cancel(RequestId id);
  bool idle() const { return waiting_.empty() && running_.empty(); }

  /// The next step's work, which is empty only when idle.
  const Batch& reserve(const Propose& propose = {});
  /// The request of each of its sequences.
  std::span<const RequestId> readers() const { return readers_; }
  /// How many of its rows are not a token that was just drawn.
  int prompt_rows() const { return prompt_rows_; }
  /// Ends the step with a choice for each of its outputs. The events last until the next commit.
  std::span<const Event> commit(std::span<const Choice> choices);
  /// Of the requests that were running in that step.
  std::span<const Account> accounts() const { return accounts_; }
  /// After a failure in any call: ends every request and forgets every text. It cannot fail itself.
  void abandon();

  int used_pages() const { return limits_.pages - cache_.available_pages(); }
  int used_slots() const { return limits_.slots - cache_.available_slots(); }
  const StatePool& states() const { return cache_.states(); }

 private:
  void grow();
  bool try_to_start(Sequence& sequence);
  std::vector<Draft> ask_for_drafts() const;
  void share_out_rows(std::span<const Draft> drafts);
  int add_rows(Sequence& sequence, int rows, std::span<const TokenId> guesses = {});

  Limits limits_;
  bool recurs_;
  PrefixCache cache_;
  std::deque<Sequence> waiting_;   // oldest first, and all younger than those that run
  std::vector<Sequence> running_;  // oldest first
  uint64_t submitted_ = 0;
  Batch batch_;
  std::vector<RequestId> readers_;
  int prompt_rows_ = 0;
  std::vector<Event> events_;
  std::vector<Account> accounts_;
};

}  // namespace lanefold
