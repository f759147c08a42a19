#include "engine/scheduler.h"

#include <algorithm>

namespace lanefold {
namespace {

Status check_request(const Request& request, const Limits& limits) {
  TRY(check_prompt(request.prompt, limits.context));
  const auto size = std::ssize(request.prompt);
  if (request.max_tokens < 0 || request.scored_tokens < 0 || request.scored_tokens >= size ||
      (request.max_tokens == 0 && request.scored_tokens == 0)) {
    return fail(ErrorKind::bad_input, "cannot score {} of {} tokens and draw {}; ask for a token after the first",
                request.scored_tokens, size, request.max_tokens);
  }
  const int penalised = std::min(request.penalties.reach(), limits.context);
  if (penalised < 0 || penalised > limits.adjustments / limits.sequences) {
    return fail(ErrorKind::bad_input, "penalties over {} tokens are beyond the {} planned for; shorten their window",
                penalised, limits.adjustments / limits.sequences);
  }
  return {};
}

}  // namespace

Status check_prompt(std::span<const TokenId> prompt, int context) {
  if (prompt.empty()) return fail(ErrorKind::bad_input, "the prompt has no tokens; give the model some text");
  if (std::ssize(prompt) <= context) return {};
  return fail(ErrorKind::context_length, "the prompt has {} tokens and the context holds {}", prompt.size(), context);
}

Result<RequestId> Scheduler::submit(Request request) {
  TRY(check_request(request, limits_));
  Sequence sequence(RequestId{submitted_++}, std::move(request), limits_.context);
  if (sequence.pages_needed() > limits_.pages) {
    return fail(ErrorKind::out_of_memory, "the request may need {} pages and the KV cache has {}; ask for fewer tokens",
                sequence.pages_needed(), limits_.pages);
  }
  return waiting_.emplace_back(std::move(sequence)).id();
}

void Scheduler::cancel(RequestId id) {
  std::erase_if(waiting_, [id](const Sequence& sequence) { return sequence.id() == id; });
  if (const auto found = std::ranges::find(running_, id, &Sequence::id); found != running_.end()) {
    retire(*found);
    running_.erase(found);
  }
}

const Batch& Scheduler::reserve() {
  while (!waiting_.empty() && std::ssize(running_) < limits_.sequences && try_to_start(waiting_.front())) {
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  batch_.clear();
  for (Sequence& sequence : running_) {
    if (sequence.wants_snapshot() && !pools_.states.has_room()) kept_.clear(pools_);
    if (sequence.wants_snapshot() && pools_.states.has_room()) sequence.take_snapshot(pools_.states, batch_);
    sequence.reserve(batch_, limits_, pools_.states);
  }
  return batch_;
}

std::span<const Event> Scheduler::commit(std::span<const Choice> choices) {
  events_.clear();
  for (Sequence& sequence : running_) {
    sequence.commit(choices, events_, pools_.states);
    if (sequence.finished()) retire(sequence);
  }
  std::erase_if(running_, [](const Sequence& sequence) { return sequence.finished(); });
  return events_;
}

void Scheduler::abandon() {
  for (const Sequence& sequence : running_) release(sequence);
  running_.clear();
}

bool Scheduler::try_to_start(Sequence& sequence) {
  KeptPrefix::Loan loan = kept_.lend(sequence.reusable_tokens(), pools_);
  const int missing = sequence.pages_needed() - static_cast<int>(loan.pages.size());
  const auto fits = [&] { return missing <= pools_.pages.free_pages() && (loan.state || pools_.states.has_room()); };
  if (!fits()) kept_.clear(pools_);
  if (!fits()) {
    pools_.pages.release(loan.pages);
    if (loan.state) pools_.states.release(*loan.state);
    return false;
  }
  for (int i = 0; i < missing; ++i) loan.pages.push_back(pools_.pages.take());
  TextState state = loan.state ? std::move(*loan.state) : pools_.states.take();
  state.tokens = loan.tokens;
  sequence.start(std::move(loan.pages), std::move(state), limits_);
  return true;
}

void Scheduler::retire(const Sequence& sequence) {
  if (!sequence.keeps_prefix()) return release(sequence);
  kept_.keep(sequence.read_tokens(), sequence.pages(), sequence.states(), pools_);
  pools_.pages.release(sequence.pages());
}

void Scheduler::release(const Sequence& sequence) {
  pools_.pages.release(sequence.pages());
  for (const TextState& state : sequence.states()) pools_.states.release(state);
}

}  // namespace lanefold
