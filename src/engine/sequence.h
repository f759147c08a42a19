#pragma once

#include <span>
#include <vector>

#include "engine/penalty_window.h"
#include "engine/prefix_cache.h"
#include "engine/speculation/drafter.h"

namespace lanefold {

/// One request: its tokens, how many of them the model has read, and the pages that hold those.
/// It has no phases. A prompt is many unread tokens, a drawn token is one, and pre-emption makes them all unread again.
class Sequence {
 public:
  Sequence(RequestId id, Request request, int context);

  RequestId id() const { return account_.request; }
  bool finished() const { return finished_; }
  Account account() const;

  /// The most pages that it may ever hold.
  int most_pages() const { return divide_up(most_read_, kPageTokens); }
  /// Those that it lacks for the tokens that it has.
  int missing_pages() const { return divide_up(readable(), kPageTokens) - static_cast<int>(pages_.size()); }
  bool may_grow() const { return std::ssize(pages_) < most_pages(); }
  void add_page(int page) { pages_.push_back(page); }
  int unread() const { return readable() - state_.tokens; }
  /// Whether all that it has to read is the few tokens that it has just drawn.
  bool decodes() const { return unread() <= kMostBlockRows && state_.tokens >= account_.prompt_tokens; }

  /// Its first tokens, which need no logits, so that cached pages may serve for them.
  std::span<const TokenId> reusable_tokens() const;
  /// Whether it has yet to enter in the cache a page with which `tokens` begin, after their first `cached` pages.
  bool will_cache(std::span<const TokenId> tokens, size_t cached) const;
  /// Whether it is about to leave a snapshot of its state after just these tokens.
  bool will_take_snapshot(std::span<const TokenId> tokens, const PrefixCache& cache) const;

  /// Takes all the pages that it lacks, beginning with those `cached`. False, with nothing taken, if that would leave
  /// fewer than `spare` available.
  bool start(std::vector<int> cached, int spare, PrefixCache& cache, Batch& batch);
  /// Gives back its pages and its state. It may start again.
  void stop(PrefixCache& cache);
  void count_preemption() { ++account_.preemptions; }

  /// A draft for as many guesses as it could verify, up to `most`. It must decode.
  Draft ask_for_draft(int most, const PrefixCache& cache) const;
  /// Recurrent state cannot be cut back, so a model that has it keeps a copy while it verifies. False if there is no
  /// room.
  bool keep_state(PrefixCache& cache, Batch& batch);

  /// Adds up to `rows` unread tokens to the batch, as the limits leave room. Gives their count, which may be 0.
  /// The batch must have room for a row and an output for each of the `guesses` that follow them.
  int reserve(int rows, const Limits& limits, PrefixCache& cache, Batch& batch, std::span<const TokenId> guesses = {});
  /// Takes the reserved tokens as read, and the guesses as far as they equal its own draws.
  /// `choices` are those of the whole batch.
  void commit(std::span<const Choice> choices, PrefixCache& cache, std::vector<Event>& events);

 private:
  int readable() const { return std::min(static_cast<int>(tokens_.size()), most_read_); }
  bool takes_snapshots(const PrefixCache& cache) const { return request_.keep_prefix && cache.states().needed(); }
  /// The page that ends where it has read to, or -1.
  int page_just_filled() const;
  int pause_for_snapshot(int end) const;
  void take_snapshot(PrefixCache& cache, Batch& batch);
  void add_output(int position, int row, const Limits& limits, Batch& batch);
  bool admit_guess(TokenId guess, const Limits& limits, PrefixCache& cache);
  void take_back_guesses(size_t known);
  int take_choices(std::span<const Choice> choices, std::vector<Event>& events);
  Event take_choice(int position, const Choice& choice);
  Finish finish_after(int index) const;

  Account account_;
  std::vector<TokenId> tokens_;  // the prompt, then those drawn
  Request request_;              // whose prompt has moved to `tokens_`
  PenaltyWindow penalties_;
  int first_output_;  // the first position whose logits are still needed
  int most_read_;     // the last token is never read, since nothing follows it
  std::vector<int> pages_;
  TextState state_;
  std::array<int, 2> landmarks_{};  // where later requests are likely to part from this one
  int passing_snapshot_ = -1;       // the page of its latest other snapshot, which the next one replaces
  int reserved_ = 0;                // guesses included
  std::vector<TokenId> guesses_;
  std::optional<TextState> state_before_guesses_;
  size_t first_choice_ = 0;  // where the reserved tokens' outputs start in the batch
  bool finished_ = false;
};

}  // namespace lanefold
