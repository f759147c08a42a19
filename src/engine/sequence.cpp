#include "engine/sequence.h"

#include <algorithm>

namespace lanefold {
namespace {

/// Below this a draw is the likeliest token in all but name, and logit / temperature would in the end overflow.
constexpr float kLeastTemperature = 1e-6F;

/// A chat template may end a prompt with a few tokens, such as an opened thought, that it leaves out of later turns.
/// A snapshot from this far before the end serves those turns, and a second try at this one.
constexpr int kSnapshotLead = 16;

}  // namespace

Sequence::Sequence(RequestId id, Request request, int context)
    : id_(id),
      tokens_(std::move(request.prompt)),
      prompt_size_(static_cast<int>(tokens_.size())),
      request_(std::move(request)),
      penalties_(request_.penalties),
      first_output_(prompt_size_ - 1 - request_.scored_tokens),
      most_read_(prompt_size_ + std::min(request_.max_tokens - 1, context - prompt_size_)) {
  if (request_.sampling.temperature < kLeastTemperature) request_.sampling.temperature = 0;
}

void Sequence::start(std::vector<int> pages, TextState state, const Limits& limits) {
  pages_ = std::move(pages);
  state_ = std::move(state);
  const int place = std::max(state_.tokens, prompt_size_ - kSnapshotLead);
  if (request_.keep_prefix && limits.slots > limits.sequences && place > 0) snapshot_at_ = place;
}

std::vector<TextState> Sequence::states() const {
  return snapshot_ ? std::vector{state_, *snapshot_} : std::vector{state_};
}

void Sequence::reserve(Batch& batch, const Limits& limits, StatePool& pool) {
  const int read = state_.tokens;
  const int known = static_cast<int>(tokens_.size());
  const int first_output = std::max(read, first_output_);
  const int free_rows = limits.rows - static_cast<int>(batch.rows.size());
  const int free_outputs = limits.outputs - static_cast<int>(batch.outputs.size());
  const int pause = read < snapshot_at_ ? snapshot_at_ : known;
  const int end = std::min({pause, most_read_, read + free_rows, first_output + free_outputs});
  reserved_ = end - read;
  if (reserved_ == 0) return;

  first_choice_ = batch.outputs.size();
  pool.extend(state_, reserved_);
  const RowRange rows =
      batch.add_sequence(std::span(tokens_).subspan(read, reserved_), read, pages_, state_.slot, state_.window_pages);
  for (int position = first_output; position < end; ++position) {
    const int row = rows.first + position - read;
    if (position + 1 < known) {
      batch.add_output(row, {}, {}, tokens_[position + 1]);
    } else {
      batch.add_output(row, request_.sampling, penalties_.adjustments(tokens_));
    }
  }
}

void Sequence::commit(std::span<const Choice> choices, std::vector<Event>& events, StatePool& pool) {
  const int first_output = std::max(state_.tokens, first_output_);
  pool.advance(state_, std::exchange(reserved_, 0));
  for (int position = first_output; position < state_.tokens; ++position) {
    const Choice& choice = choices[first_choice_ + position - first_output];
    if (position + 1 == std::ssize(tokens_)) tokens_.push_back(choice.token);
    events.push_back({id_, tokens_[position + 1], choice.logprob, finish_after(position + 1)});
    finished_ = events.back().finish != Finish::none;
  }
}

Finish Sequence::finish_after(int index) const {
  const int drawn = index + 1 - prompt_size_;
  if (drawn > 0 && std::ranges::count(request_.stop_tokens, tokens_[index]) > 0) return Finish::stop_token;
  if (drawn == request_.max_tokens) return Finish::max_tokens;
  return index == most_read_ ? Finish::context_full : Finish::none;
}

}  // namespace lanefold
