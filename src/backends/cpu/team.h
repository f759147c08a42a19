#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "base/result.h"

namespace lanefold {

/// Bytes. Data that different threads write is kept this far apart.
constexpr size_t kCacheLine = 64;

/// Threads that all run the same job and meet at barriers. The thread that calls `run` is one of them.
class Team {
 public:
  static constexpr int kMaxThreads = 1024;

  static Result<std::unique_ptr<Team>> start(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return size_.load(std::memory_order_relaxed); }

  /// Calls `job(thread)` on every thread, and returns when all have ended.
  template <class Job>
  void run(const Job& job) {
    static_assert(noexcept(job(0)), "a thread that left early would never reach the next barrier");
    job_ = &job;
    call_job_ = [](const void* erased, int thread) { (*static_cast<const Job*>(erased))(thread); };
    take_part(0);
  }

  /// Waits for every thread of the job. All that they wrote before is visible afterwards.
  void barrier();

  /// Calls `work(begin, end)` on this thread's share of [0, count). A job may do this once between two barriers.
  /// A thread works through a stretch of its own in order, which suits the prefetchers. It then takes from the far ends
  /// of the others', so that a slow thread holds nobody up.
  template <class Work>
  void share(int thread, int count, const Work& work) {
    for (int turn = 0; turn < size(); ++turn) {
      const int owner = (thread + turn) % size();
      for (Tasks tasks; tasks = take_half(owner, count, turn == 0), tasks.begin < tasks.end;)
        work(tasks.begin, tasks.end);
    }
  }

 private:
  struct Tasks {
    int begin;
    int end;
  };
  /// How many tasks have gone from each end of a stretch.
  struct alignas(8) Taken {
    int front;
    int back;
  };
  struct alignas(kCacheLine) Stretch {
    std::atomic<Taken> taken{Taken{}};
  };

  explicit Team(int threads);

  /// Gives false if the team is ending.
  bool take_part(int thread);
  /// Of what is left of one thread's stretch of `count` tasks.
  Tasks take_half(int owner, int count, bool from_front);

  std::atomic<int> size_;
  std::chrono::microseconds spin_time_;
  std::vector<std::thread> workers_;
  std::vector<Stretch> stretches_;
  const void* job_ = nullptr;
  void (*call_job_)(const void* job, int thread) = nullptr;
  alignas(kCacheLine) std::atomic<int> arrived_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> barriers_passed_ = 0;
};

}  // namespace lanefold
