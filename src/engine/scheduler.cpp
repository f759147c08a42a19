#include "engine/scheduler.h"

#include <algorithm>

namespace lanefold {

Result<RequestId> Scheduler::submit(Request request) {
  TRY(check(request, limits_));
  Sequence sequence(RequestId{submitted_++}, std::move(request), limits_.context);
  if (sequence.most_pages() > limits_.pages) {
    return fail(ErrorKind::out_of_memory, "the request may need {} pages and the KV cache has {}; ask for fewer tokens",
                sequence.most_pages(), limits_.pages);
  }
  return waiting_.emplace_back(std::move(sequence)).id();
}

void Scheduler::cancel(RequestId id) {
  std::erase_if(waiting_, [id](const Sequence& sequence) { return sequence.id() == id; });
  if (const auto found = std::ranges::find(running_, id, &Sequence::id); found != running_.end()) {
    found->stop(cache_);
    running_.erase(found);
  }
}

const Batch& Scheduler::reserve(const Propose& propose) {
  batch_.clear();
  readers_.clear();
  grow();
  while (!waiting_.empty() && std::ssize(running_) < limits_.sequences && try_to_start(waiting_.front())) {
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  std::vector<Draft> drafts;
  if (propose) {
    drafts = ask_for_drafts();
    propose(drafts);
  }
  share_out_rows(drafts);
  return batch_;
}

void Scheduler::grow() {
  for (size_t i = 0; i < running_.size();) {
    if (running_[i].missing_pages() <= 0) {
      ++i;
    } else if (cache_.available_pages() > 0) {
      running_[i].add_page(cache_.take_page());
    } else {
      running_.back().stop(cache_);
      running_.back().count_preemption();
      waiting_.push_front(std::move(running_.back()));
      running_.pop_back();
    }
  }
}

/// It waits for one that is about to read the same text, and leaves a page for each that runs to grow into.
bool Scheduler::try_to_start(Sequence& sequence) {
  const std::span<const TokenId> tokens = sequence.reusable_tokens();
  std::vector<int> cached = cache_.find(tokens);
  const bool lacks_state = !cached.empty() && !cache_.can_resume(cached.back());
  const auto reads_the_same = [&](const Sequence& other) {
    return other.will_cache(tokens, cached.size()) ||
           (lacks_state && other.will_take_snapshot(tokens.first(cached.size() * kPageTokens), cache_));
  };
  const auto spare = static_cast<int>(std::ranges::count_if(running_, &Sequence::may_grow));
  return std::ranges::none_of(running_, reads_the_same) && sequence.start(std::move(cached), spare, cache_, batch_);
}

/// One for each that runs, or none. They share alike what rows and outputs are left.
std::vector<Draft> Scheduler::ask_for_drafts() const {
  if (running_.empty() || !std::ranges::all_of(running_, &Sequence::decodes)) return {};
  const auto streams = static_cast<int>(running_.size());
  int rows = limits_.rows;
  for (const Sequence& sequence : running_) rows -= sequence.unread();
  const int share = std::max(std::min(rows, limits_.outputs - streams), 0) / streams;
  std::vector<Draft> drafts;
  drafts.reserve(running_.size());
  for (const Sequence& sequence : running_) drafts.push_back(sequence.ask_for_draft(share, cache_));
  return drafts;
}

int Scheduler::add_rows(Sequence& sequence, int rows, std::span<const TokenId> guesses) {
  if (recurs_ && !guesses.empty() && !sequence.keep_state(cache_, batch_)) guesses = {};
  const int added = sequence.reserve(rows, limits_, cache_, batch_, guesses);
  if (added > 0) readers_.push_back(sequence.id());
  return added;
}

/// Streams come first. Then prompts are read in order of arrival, but those that fit whole in half of the rows go ahead
/// of a longer one.
void Scheduler::share_out_rows(std::span<const Draft> drafts) {
  std::vector<Sequence*> prompts;
  for (size_t i = 0; i < running_.size(); ++i) {
    if (running_[i].decodes()) {
      add_rows(running_[i], kMostBlockRows, drafts.empty() ? std::span<const TokenId>() : drafts[i].guesses);
    } else {
      prompts.push_back(&running_[i]);
    }
  }
  const int budget = batch_.rows.empty() ? limits_.rows : divide_up(limits_.rows, kShareBesideStreams);
  prompt_rows_ = 0;
  std::vector<Sequence*> longer;
  for (Sequence* sequence : prompts) {
    if (prompt_rows_ + sequence->unread() <= budget / 2) {
      prompt_rows_ += add_rows(*sequence, budget);
    } else {
      longer.push_back(sequence);
    }
  }
  for (Sequence* sequence : longer) prompt_rows_ += add_rows(*sequence, budget - prompt_rows_);
}

std::span<const Event> Scheduler::commit(std::span<const Choice> choices) {
  events_.clear();
  accounts_.clear();
  for (Sequence& sequence : running_) {
    sequence.commit(choices, cache_, events_);
    accounts_.push_back(sequence.account());
    if (sequence.finished()) sequence.stop(cache_);
  }
  std::erase_if(running_, [](const Sequence& sequence) { return sequence.finished(); });
  return events_;
}

void Scheduler::abandon() {
  waiting_.clear();
  running_.clear();
  cache_.reset();
}

}  // namespace lanefold
