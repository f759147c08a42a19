#include "backends/cpu/team.h"

#include <hwy/cache_control.h>

#include <system_error>

#include "base/portable.h"
#include "hardware/cpu.h"

namespace lanefold {
namespace {

/// Outlasts the usual wait within a decode step, and is a few times what it costs to wake a thread.
constexpr std::chrono::microseconds kSpinTime{100};

}  // namespace

// With more threads than CPUs, one that spins keeps the CPU from the one that it waits for.
Team::Team(int threads)
    : size_(threads), spin_time_(threads <= allowed_cpus() ? kSpinTime : kSpinTime.zero()), stretches_(threads) {}

Result<std::unique_ptr<Team>> Team::start(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    return fail(ErrorKind::bad_input, "cannot run on {} threads; choose from 1 to {}", threads, kMaxThreads);
  }
  std::unique_ptr<Team> team(new Team(threads));
  try {
    for (int thread = 1; thread < threads; ++thread) {
      team->workers_.emplace_back([self = team.get(), thread] {
        while (self->take_part(thread)) {
        }
      });
    }
  } catch (const std::system_error& error) {
    return fail(ErrorKind::system, "cannot start {} threads: {}; ask for fewer with -t", threads,
                error.code().message());
  }
  return team;
}

Team::~Team() {
  size_ = static_cast<int>(workers_.size()) + 1;  // fewer than asked for, if `start` failed
  job_ = nullptr;
  barrier();
  for (std::thread& worker : workers_) worker.join();
}

bool Team::take_part(int thread) {
  barrier();
  if (job_ == nullptr) return false;
  call_job_(job_, thread);
  barrier();
  return true;
}

Team::Tasks Team::take_half(int owner, int count, bool from_front) {
  const auto start_of = [&](int thread) {
    return static_cast<int>(divide_up<int64_t>(int64_t{count} * thread, size()));
  };
  std::atomic<Taken>& shared = stretches_[owner].taken;
  for (Taken taken = shared.load(std::memory_order_relaxed);;) {
    const Tasks left{start_of(owner) + taken.front, start_of(owner + 1) - taken.back};
    if (left.begin == left.end) return left;
    const int half = std::max((left.end - left.begin) / 2, 1);
    Taken after = taken;
    (from_front ? after.front : after.back) += half;
    if (shared.compare_exchange_weak(taken, after, std::memory_order_relaxed)) {
      return from_front ? Tasks{left.begin, left.begin + half} : Tasks{left.end - half, left.end};
    }
  }
}

void Team::barrier() {
  const uint32_t passed = barriers_passed_.load(std::memory_order_relaxed);
  if (const int arrived = ++arrived_; arrived == size()) {
    arrived_.store(0, std::memory_order_relaxed);
    for (Stretch& stretch : stretches_) stretch.taken.store({}, std::memory_order_relaxed);
    ++barriers_passed_;
    barriers_passed_.notify_all();
    return;
  }
  const auto deadline = std::chrono::steady_clock::now() + spin_time_;
  while (barriers_passed_ == passed && std::chrono::steady_clock::now() < deadline) hwy::Pause();
  barriers_passed_.wait(passed);
}

}  // namespace lanefold
