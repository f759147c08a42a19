#include "server/engine_thread.h"

#include <algorithm>

namespace lanefold::server {

struct EngineThread::Order {
  std::vector<Request> requests;
  size_t started = 0;
  std::vector<bool> cancelled;
  std::vector<Report> inbox;  // it grows no further than the requests' tokens, however slowly it is read
  std::optional<Problem> failure;
  std::condition_variable arrived;
};

EngineThread::Ticket::~Ticket() {
  const std::scoped_lock lock(engine_.mutex_);
  std::fill(order_->cancelled.begin(), order_->cancelled.end(), true);
  std::erase(engine_.queue_, order_);
}

Outcome<std::vector<Report>> EngineThread::Ticket::wait(Clock::duration patience) {
  std::unique_lock lock(engine_.mutex_);
  order_->arrived.wait_for(lock, patience, [this] { return !order_->inbox.empty() || order_->failure; });
  if (order_->inbox.empty() && order_->failure) return Refusal(*order_->failure);
  return std::exchange(order_->inbox, {});
}

void EngineThread::Ticket::cancel(int request) {
  const std::scoped_lock lock(engine_.mutex_);
  order_->cancelled[request] = true;
}

EngineThread::EngineThread(std::function<Result<Runner>()> load, int parallel, int queue_limit)
    : parallel_(parallel), queue_limit_(queue_limit), thread_([this, load = std::move(load)] { run(load); }) {}

Status EngineThread::wait_until_loaded() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return loaded_.has_value(); });
  return *loaded_;
}

Outcome<std::unique_ptr<EngineThread::Ticket>> EngineThread::submit(std::vector<Request> requests) {
  const auto order = std::make_shared<Order>();
  order->cancelled.resize(requests.size());
  order->requests = std::move(requests);

  const std::scoped_lock lock(mutex_);
  if (aborted_) return Refusal(shutting_down());
  if (queue_.size() + slots_.size() >= queue_limit_ + parallel_) {
    return refuse(429, "queue_full",
                  formatted("{} requests are waiting already; try again later, or raise --max-queue", queue_.size()));
  }
  queue_.push_back(order);
  changed_.notify_all();
  return std::make_unique<Ticket>(*this, order);
}

Activity EngineThread::activity() const {
  const std::scoped_lock lock(mutex_);
  Activity activity = totals_;
  for (const Slot& slot : slots_) activity.running.push_back(slot.account);
  activity.queued = queue_.size();
  return activity;
}

void EngineThread::abort() {
  const std::scoped_lock lock(mutex_);
  aborted_ = true;
  for (const Slot& slot : slots_) fail_order(slot.order, shutting_down());
  for (const auto& order : std::exchange(queue_, {})) fail_order(order, shutting_down());
}

void EngineThread::stop() {
  {
    const std::scoped_lock lock(mutex_);
    quitting_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

/// The Runner lives and dies on this thread, because a GPU is chosen for each thread.
void EngineThread::run(const std::function<Result<Runner>()>& load) {
  Result<Runner> runner = without_exceptions(load);
  std::unique_lock lock(mutex_);
  if (runner) totals_.verdict = runner->verdict();
  loaded_ = runner ? Status() : Failure(runner.error());
  changed_.notify_all();
  while (runner) {
    changed_.wait(lock, [this] { return quitting_ || !queue_.empty() || !slots_.empty(); });
    if (quitting_) return;
    const Status turned = without_exceptions([&] { return turn(*runner, lock); });
    if (turned) continue;
    for (const Slot& slot : slots_) fail_order(slot.order, {500, "server_error", turned.error().message});
  }
}

Status EngineThread::turn(Runner& runner, std::unique_lock<std::mutex>& lock) {
  std::erase_if(slots_, [&](const Slot& slot) {
    const bool unwanted = slot.order->cancelled[slot.request] || slot.order->failure;
    if (unwanted) runner.cancel(slot.account.request);
    return unwanted;
  });
  while (!queue_.empty() && slots_.size() < parallel_) admit_next(runner);

  lock.unlock();
  const Clock::time_point began = Clock::now();
  const Result<Runner::Progress> progress = without_exceptions([&] { return runner.step(); });
  lock.lock();
  totals_.used_pages = runner.used_pages();
  totals_.used_slots = runner.used_slots();
  totals_.verdict = runner.verdict();
  if (TRY(progress).rows > 0) deliver(*progress, began);
  return {};
}

void EngineThread::admit_next(Runner& runner) {
  const std::shared_ptr<Order> order = queue_.front();
  queue_.pop_front();
  const auto index = static_cast<int>(order->started++);
  Request& request = order->requests[index];
  Slot slot{.account = {.prompt_tokens = static_cast<int>(request.prompt.size())},
            .order = order,
            .request = index,
            .to_score = request.scored_tokens};
  const Status submitted = without_exceptions([&]() -> Status {
    // The rest of its requests go to the back, so that a ticket with many cannot hold up the others.
    if (order->started < order->requests.size()) queue_.push_back(order);
    slots_.reserve(parallel_);
    slot.account.request = TRY(runner.submit(std::move(request)));
    slots_.push_back(std::move(slot));
    return {};
  });
  if (!submitted) fail_order(order, submitted.error());
}

void EngineThread::deliver(const Runner::Progress& progress, Clock::time_point began) {
  const Clock::time_point now = Clock::now();
  totals_.prompt_rows += progress.prompt_rows;
  (progress.prompt_rows > 0 ? totals_.prefill_seconds : totals_.decode_seconds) += seconds_between(began, now);
  ++totals_.steps;

  const auto slot_of = [this](RequestId id) {
    return std::ranges::find(slots_, id, [](const Slot& slot) { return slot.account.request; });
  };
  for (const Account& account : progress.accounts) {
    Slot& slot = *slot_of(account.request);
    if (!std::exchange(slot.has_run, true)) slot.started = began;
    update(slot, account);
  }
  for (const Event& event : progress.events) {
    const auto slot = slot_of(event.request);
    const bool drawn = slot->to_score == 0;
    if (!drawn) --slot->to_score;
    if (const Status sound = check(event.finish); !sound) {
      const bool is_ours = event.finish == Finish::bad_logits;
      fail_order(slot->order, is_ours ? Problem(500, "server_error", sound.error().message) : sound.error());
    } else {
      slot->order->inbox.push_back({slot->request, event, drawn, slot->account, slot->started, now});
      slot->order->arrived.notify_one();
    }
    if (event.finish != Finish::none) slots_.erase(slot);
  }
}

void EngineThread::update(Slot& slot, const Account& account) {
  const Account before = std::exchange(slot.account, account);
  totals_.reused_tokens += account.reused_tokens - before.reused_tokens;
  totals_.drawn_tokens += account.drawn_tokens - before.drawn_tokens;
  totals_.drafted_tokens += account.drafted_tokens - before.drafted_tokens;
  totals_.accepted_tokens += account.accepted_tokens - before.accepted_tokens;
  totals_.preemptions += account.preemptions - before.preemptions;
}

void EngineThread::fail_order(const std::shared_ptr<Order>& order, const Problem& problem) {
  order->failure = problem;
  order->arrived.notify_one();
  std::erase(queue_, order);
}

}  // namespace lanefold::server
