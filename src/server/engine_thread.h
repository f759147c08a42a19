#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/runner.h"
#include "server/problem.h"

namespace lanefold::server {

using Clock = std::chrono::steady_clock;

/// How often a client that is sent nothing is checked for having left.
constexpr std::chrono::milliseconds kLeavingCheck{50};

inline double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

/// One token of one of a ticket's requests.
struct Report {
  int request = 0;  // its place among them
  Event event;
  bool drawn = false;  // if not, it is a scored token of the prompt
  Account account;
  Clock::time_point started;
  Clock::time_point time;
};

/// What the engine is doing, and the sums of what it has done.
struct Activity {
  std::vector<Account> running;
  size_t queued = 0;
  int used_pages = 0;
  int used_slots = 0;
  uint64_t preemptions = 0;
  uint64_t steps = 0;
  uint64_t prompt_rows = 0;
  uint64_t reused_tokens = 0;
  uint64_t drawn_tokens = 0;
  uint64_t drafted_tokens = 0;
  uint64_t accepted_tokens = 0;
  double prefill_seconds = 0;      // in steps that read a prompt
  double decode_seconds = 0;       // in all others
  std::optional<Verdict> verdict;  // on the drafter, if there is one
};

/// The one thread that loads and steps a Runner. It sleeps while there is nothing to do, and never waits for a client.
class EngineThread {
  struct Order;

 public:
  /// A claim on the tokens of some requests. Destroying it cancels them.
  class Ticket {
   public:
    Ticket(EngineThread& engine, std::shared_ptr<Order> order) : engine_(engine), order_(std::move(order)) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    /// The reports since the last call; none if `patience` ran out. A failure comes after all that preceded it.
    Outcome<std::vector<Report>> wait(Clock::duration patience);
    void cancel(int request);

   private:
    EngineThread& engine_;
    std::shared_ptr<Order> order_;
  };

  /// At most `parallel` requests run at once, and `queue_limit` tickets wait.
  EngineThread(std::function<Result<Runner>()> load, int parallel, int queue_limit);
  ~EngineThread() { stop(); }

  Status wait_until_loaded();
  /// Call it once the model has loaded. Each request must draw at least one token.
  Outcome<std::unique_ptr<Ticket>> submit(std::vector<Request> requests);
  Activity activity() const;

  /// Fails the requests that it has, and takes no more.
  void abort();
  /// Ends the thread, which frees the model's memory. Every ticket must be gone.
  void stop();

 private:
  struct Slot {
    Account account;
    std::shared_ptr<Order> order;
    int request = 0;
    Clock::time_point started;
    bool has_run = false;
    int to_score = 0;
  };

  void run(const std::function<Result<Runner>()>& load);
  Status turn(Runner& runner, std::unique_lock<std::mutex>& lock);
  void admit_next(Runner& runner);
  void deliver(const Runner::Progress& progress, Clock::time_point began);
  void update(Slot& slot, const Account& account);
  void fail_order(const std::shared_ptr<Order>& order, const Problem& problem);

  const size_t parallel_;
  const size_t queue_limit_;
  mutable std::mutex mutex_;  // guards all that follows, and every Order
  std::condition_variable changed_;
  std::optional<Status> loaded_;
  bool aborted_ = false;
  bool quitting_ = false;
  std::deque<std::shared_ptr<Order>> queue_;  // those with a request yet to start
  std::vector<Slot> slots_;                   // oldest first
  Activity totals_;
  std::jthread thread_;
};

}  // namespace lanefold::server
