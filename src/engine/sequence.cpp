#include "engine/sequence.h"

#include <algorithm>
#include <cmath>

namespace lanefold {
namespace {

/// Below this a draw is the likeliest token in all but name, and logit / temperature would in the end overflow.
constexpr float kLeastTemperature = 1e-6F;

/// A chat template may end a prompt with a few tokens, such as an opened thought, that it leaves out of later turns.
/// A snapshot from at least this far before the end serves those turns, and a second try at this one.
constexpr int kSnapshotLead = 8;

int page_start(int position) { return position - position % kPageTokens; }

}  // namespace

Sequence::Sequence(RequestId id, Request request, int context)
    : account_{.request = id, .prompt_tokens = static_cast<int>(request.prompt.size())},
      tokens_(std::move(request.prompt)),
      request_(std::move(request)),
      penalties_(request_.penalties, request_.biases),
      first_output_(account_.prompt_tokens - 1 - request_.scored_tokens),
      most_read_(account_.prompt_tokens + std::min(request_.max_tokens - 1, context - account_.prompt_tokens)) {
  if (request_.sampling.temperature < kLeastTemperature) request_.sampling.temperature = 0;
}

Account Sequence::account() const {
  Account account = account_;
  account.read_tokens = state_.tokens;
  account.drawn_tokens = static_cast<int>(tokens_.size()) - account.prompt_tokens;
  return account;
}

std::span<const TokenId> Sequence::reusable_tokens() const {
  return std::span(tokens_).first(request_.keep_prefix ? first_output_ : 0);
}

bool Sequence::will_cache(std::span<const TokenId> tokens, size_t cached) const {
  const auto end = static_cast<int>(cached + 1) * kPageTokens;
  return request_.keep_prefix && state_.tokens < end && end <= std::min<int64_t>(readable(), std::ssize(tokens)) &&
         std::ranges::equal(tokens.first(end), std::span(tokens_).first(end));
}

bool Sequence::will_take_snapshot(std::span<const TokenId> tokens, const PrefixCache& cache) const {
  const auto end = static_cast<int>(tokens.size());
  return takes_snapshots(cache) && state_.tokens <= end && std::ranges::count(landmarks_, end) > 0 &&
         std::ranges::equal(tokens, std::span(tokens_).first(end));
}

bool Sequence::start(std::vector<int> cached, int spare, PrefixCache& cache, Batch& batch) {
  const auto known_to_cache = static_cast<int>(cached.size()) * kPageTokens;
  while (!cached.empty() && !cache.can_resume(cached.back())) cached.pop_back();
  cache.share(cached);
  if (missing_pages() - std::ssize(cached) + spare > cache.available_pages()) {
    cache.release(cached);
    return false;
  }
  pages_ = std::move(cached);
  state_ = cache.take_state(pages_, batch);
  while (missing_pages() > 0) add_page(cache.take_page());
  landmarks_ = {known_to_cache, page_start(account_.prompt_tokens - kSnapshotLead)};
  if (account_.preemptions == 0) account_.reused_tokens = state_.tokens;
  return true;
}

void Sequence::stop(PrefixCache& cache) {
  if (const int page = page_just_filled(); page >= 0 && takes_snapshots(cache)) {
    cache.keep_snapshot(page, std::exchange(state_, {}));
  } else {
    cache.states().release(std::exchange(state_, {}));
  }
  cache.release(std::exchange(pages_, {}));
  passing_snapshot_ = -1;
}

int Sequence::page_just_filled() const {
  return state_.tokens > 0 && state_.tokens % kPageTokens == 0 ? pages_[state_.tokens / kPageTokens - 1] : -1;
}

/// A chunk ends at a landmark, or else with a page if it can, so that a prompt that is given up leaves a state to keep.
int Sequence::pause_for_snapshot(int end) const {
  for (const int landmark : landmarks_) {
    if (landmark > state_.tokens) end = std::min(end, landmark);
  }
  return end < readable() && page_start(end) > state_.tokens ? page_start(end) : end;
}

void Sequence::take_snapshot(PrefixCache& cache, Batch& batch) {
  const int page = page_just_filled();
  if (page < 0 || cache.can_resume(page)) return;
  if (std::ranges::count(landmarks_, state_.tokens) == 0) {
    if (!decodes()) return;
    if (passing_snapshot_ >= 0) cache.drop_snapshot(passing_snapshot_);
    passing_snapshot_ = page;
  }
  cache.copy_snapshot(page, state_, batch);
}

/// Guesses stop at a page's end if a snapshot is due there, so that the cache ends up as it would without them.
Draft Sequence::ask_for_draft(int most, const PrefixCache& cache) const {
  int end = std::min(most_read_, state_.tokens + kMostBlockRows);
  if (takes_snapshots(cache)) end = std::min(end, page_start(state_.tokens) + kPageTokens);
  return {id(), tokens_, request_.sampling, std::clamp(end - static_cast<int>(tokens_.size()), 0, most)};
}

bool Sequence::keep_state(PrefixCache& cache, Batch& batch) {
  state_before_guesses_ = cache.copy_state(state_, batch);
  return state_before_guesses_.has_value();
}

int Sequence::reserve(int rows, const Limits& limits, PrefixCache& cache, Batch& batch,
                      std::span<const TokenId> guesses) {
  const int read = state_.tokens;
  const int free_rows = limits.rows - static_cast<int>(batch.rows.size());
  const int free_outputs = limits.outputs - static_cast<int>(batch.outputs.size());
  int end = std::min({readable(), read + std::min(rows, free_rows), first_output_ + free_outputs});
  if (end == read) return 0;
  if (takes_snapshots(cache)) {
    take_snapshot(cache, batch);
    end = pause_for_snapshot(end);
  }
  first_choice_ = batch.outputs.size();
  const int row_of_start = static_cast<int>(batch.rows.size()) - read;
  for (int position = first_output_; position < end; ++position)
    add_output(position, row_of_start + position, limits, batch);

  // Each guess stands in the text while its output is made, for the penalties and the constraint to see.
  const size_t known = tokens_.size();
  for (const TokenId guess : guesses) {
    if (!admit_guess(guess, limits, cache)) break;
    tokens_.push_back(guess);
    add_output(end, row_of_start + end, limits, batch);
    ++end;
  }
  reserved_ = end - read;
  cache.states().extend(state_, reserved_);
  batch.add_sequence(std::span(tokens_).subspan(read, reserved_), read, pages_, state_.slot, state_.window_pages);
  take_back_guesses(known);
  return reserved_;
}

/// Nothing is drawn after a stop token, so it needs no row.
bool Sequence::admit_guess(TokenId guess, const Limits& limits, PrefixCache& cache) {
  if (guess < 0 || guess >= limits.vocabulary || std::ranges::count(request_.stop_tokens, guess) > 0) return false;
  if (tokens_.size() == pages_.size() * kPageTokens) {
    if (cache.available_pages() == 0) return false;
    add_page(cache.take_page());
  }
  return !request_.constraint || request_.constraint->accept(guess);
}

void Sequence::take_back_guesses(size_t known) {
  guesses_.assign(tokens_.begin() + known, tokens_.end());
  if (guesses_.empty()) return;
  if (request_.constraint) request_.constraint->roll_back(static_cast<int>(guesses_.size()));
  penalties_.rewind(tokens_, known);
  tokens_.resize(known);
}

void Sequence::add_output(int position, int row, const Limits& limits, Batch& batch) {
  const bool draws = position + 1 == std::ssize(tokens_);
  if (draws) {
    batch.add_output(row, request_.sampling, penalties_.adjustments(tokens_));
  } else {
    batch.add_output(row, {}, {}, tokens_[position + 1]);
  }
  batch.alternatives.back() = request_.alternatives;
  if (!draws || !request_.constraint) return;
  std::vector<uint32_t> mask(limits.mask_words());
  if (request_.constraint->fill(mask)) batch.add_mask(mask);
}

void Sequence::commit(std::span<const Choice> choices, PrefixCache& cache, std::vector<Event>& events) {
  const int full_pages = state_.tokens / kPageTokens;
  const int wrong_guesses = take_choices(choices.subspan(std::min(first_choice_, choices.size())), events);
  int read = std::exchange(reserved_, 0) - wrong_guesses;
  if (std::optional<TextState> other = std::exchange(state_before_guesses_, std::nullopt)) {
    if (wrong_guesses > 0) {  // so the right ones are read again in the next step
      std::swap(state_, *other);
      read = 0;
    }
    cache.states().release(*other);
  }
  cache.states().advance(state_, read);
  for (size_t page = full_pages; request_.keep_prefix && std::cmp_less(page, state_.tokens / kPageTokens); ++page)
    cache.enter(std::span(pages_).first(page + 1), std::span(tokens_).subspan(page * kPageTokens).first<kPageTokens>());
}

/// Gives the number of guesses that were not accepted.
int Sequence::take_choices(std::span<const Choice> choices, std::vector<Event>& events) {
  const std::vector<TokenId> guesses = std::exchange(guesses_, {});
  size_t accepted = 0;
  for (size_t next = 0; first_output_ < state_.tokens + reserved_ && !finished_; ++next) {
    const Event& event = events.emplace_back(take_choice(first_output_++, choices[next]));
    finished_ = event.finish != Finish::none;
    if (accepted == guesses.size()) continue;
    if (finished_ || event.token != guesses[accepted]) break;
    ++accepted;
  }
  account_.drafted_tokens += static_cast<int>(guesses.size());
  account_.accepted_tokens += static_cast<int>(accepted);
  return static_cast<int>(guesses.size() - accepted);
}

Event Sequence::take_choice(int position, const Choice& choice) {
  if (std::isnan(choice.logprob)) return {.request = id(), .finish = Finish::bad_logits};
  if (position + 1 == std::ssize(tokens_)) {
    if (request_.constraint && !request_.constraint->accept(choice.token))
      return {.request = id(), .finish = Finish::dead_end};
    tokens_.push_back(choice.token);
  }
  return {id(), tokens_[position + 1], choice.logprob, finish_after(position + 1), choice.alternatives};
}

Finish Sequence::finish_after(int index) const {
  const int drawn = index + 1 - account_.prompt_tokens;
  if (drawn > 0 && std::ranges::count(request_.stop_tokens, tokens_[index]) > 0) return Finish::stop_token;
  if (drawn == request_.max_tokens) return Finish::max_tokens;
  return index == most_read_ ? Finish::context_full : Finish::none;
}

}  // namespace lanefold
