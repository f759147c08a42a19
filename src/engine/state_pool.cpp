#include "engine/state_pool.h"

#include <algorithm>

namespace lanefold {

TextState StatePool::take(int tokens) { return {.slot = needed_ ? slots_.take() : 0, .tokens = tokens}; }

TextState StatePool::copy(const TextState& state, Batch& batch) {
  TextState copy = state;
  copy.slot = slots_.take();
  pages_.share(std::span(copy.window_pages).subspan(copy.first_held));
  batch.slot_copies.push_back({state.slot, copy.slot});
  return copy;
}

void StatePool::release(const TextState& state) {
  if (!needed_) return;
  slots_.release({&state.slot, 1});
  pages_.release(std::span(state.window_pages).subspan(state.first_held));
}

void StatePool::reset() {
  slots_.reset();
  pages_.reset();
}

void StatePool::extend(TextState& state, int count) {
  while (window_ > 0 && std::ssize(state.window_pages) * kPageTokens < state.tokens + count) {
    state.window_pages.push_back(pages_.take());
  }
}

void StatePool::advance(TextState& state, int count) {
  state.tokens += count;
  if (window_ == 0) return;
  const int first_seen = std::max(state.tokens + 1 - window_, 0) / kPageTokens;
  pages_.release(std::span(state.window_pages).subspan(state.first_held, first_seen - state.first_held));
  state.first_held = first_seen;
}

}  // namespace lanefold
