#include "backends/cpu/team.h"

#include <hwy/cache_control.h>

#include <system_error>

#include "hardware/cpu.h"

namespace lanefold {
namespace {

/// Outlasts the usual wait within a decode step, and is a few times what it costs to wake a thread.
constexpr std::chrono::microseconds kSpinTime{100};

}  // namespace

// With more threads than CPUs, one that spins keeps the CPU from the one that it waits for.
Team::Team(int threads) : size_(threads), spin_time_(threads <= allowed_cpus() ? kSpinTime : kSpinTime.zero()) {}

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

void Team::barrier() {
  const uint32_t passed = barriers_passed_.load(std::memory_order_relaxed);
  if (const int arrived = ++arrived_; arrived == size()) {
    arrived_.store(0, std::memory_order_relaxed);
    next_.store(0, std::memory_order_relaxed);
    ++barriers_passed_;
    barriers_passed_.notify_all();
    return;
  }
  const auto deadline = std::chrono::steady_clock::now() + spin_time_;
  while (barriers_passed_ == passed && std::chrono::steady_clock::now() < deadline) hwy::Pause();
  barriers_passed_.wait(passed);
}

}  // namespace lanefold
