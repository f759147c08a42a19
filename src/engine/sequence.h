#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/penalty_window.h"
#include "engine/request.h"
#include "engine/state_pool.h"
#include "ops/batch.h"
#include "plan/plan.h"

namespace lanefold {

/// One request under way: its tokens, how many of them the model has read, and the pages that hold those.
/// It has no phases. A prompt is many unread tokens, and a drawn token is one.
class Sequence {
 public:
  Sequence(RequestId id, Request request, int context);

  RequestId id() const { return id_; }
  bool finished() const { return finished_; }
  bool keeps_prefix() const { return request_.keep_prefix; }

  /// Enough for all the tokens that it may ever read.
  int pages_needed() const { return divide_up(most_read_, kPageTokens); }
  /// Its first tokens, which need no logits, so that another sequence's keys and values may serve for them.
  std::span<const TokenId> reusable_tokens() const { return std::span(tokens_).first(first_output_); }
  /// `pages` and `state` hold its first `state.tokens` tokens already.
  void start(std::vector<int> pages, TextState state, const Limits& limits);
  std::span<const int> pages() const { return pages_; }
  std::span<const TokenId> read_tokens() const { return std::span(tokens_).first(state_.tokens); }
  /// Its state, and the snapshot if it has one.
  std::vector<TextState> states() const;

  /// Whether the next step goes on from where a later request is likely to part from this one.
  bool wants_snapshot() const { return !snapshot_ && state_.tokens == snapshot_at_; }
  void take_snapshot(StatePool& pool, Batch& batch) { snapshot_ = pool.snapshot(state_, batch); }

  /// Adds as many unread tokens to the batch as the limits leave room for, which may be none.
  void reserve(Batch& batch, const Limits& limits, StatePool& pool);
  /// Takes the reserved tokens as read. `choices` are those of the whole batch.
  void commit(std::span<const Choice> choices, std::vector<Event>& events, StatePool& pool);

 private:
  Finish finish_after(int index) const;

  RequestId id_;
  std::vector<TokenId> tokens_;  // the prompt, then those drawn
  int prompt_size_;
  Request request_;  // whose prompt has moved to `tokens_`
  PenaltyWindow penalties_;
  int first_output_;  // the first position whose logits are needed
  int most_read_;     // the last token is never read, since nothing follows it
  std::vector<int> pages_;
  TextState state_;
  std::optional<TextState> snapshot_;
  int snapshot_at_ = -1;
  int reserved_ = 0;
  size_t first_choice_ = 0;  // where the reserved tokens' outputs start in the batch
  bool finished_ = false;
};

}  // namespace lanefold
