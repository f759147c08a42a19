#pragma once

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/team.h"
#include "plan/port.h"

namespace lanefold {

/// Every thread of the team calls each launcher, with one of these.
struct CpuCall : Call {
  Team& team;
  int thread;
  InstructionSet instructions;
  std::span<const Output> outputs;
  int spared_columns = 0;  // as in Stage

  /// Calls `work(task)` for this thread's share of the tasks. A launcher may do this once between two barriers.
  template <class Work>
  void for_each(int tasks, const Work& work) const {
    team.share(thread, tasks, [&](int begin, int end) {
      for (int task = begin; task < end; ++task) work(task);
    });
  }

  int width(ValueId id) const { return (*program)[id].width; }

  /// Null for an id that is `none`.
  template <class T = float>
  T* row(ValueId id, int r) const {
    return given(id) ? reinterpret_cast<T*>(address(id) + r * (*program)[id].row_bytes()) : nullptr;
  }
  float* row(Columns columns, int r) const { return row(columns.value, r) + columns.first; }
};

/// Hands out consecutive pieces of a port's scratch. A kernel's scratch is a struct whose constructor takes its pieces
/// from one of these, so the same code sizes it at binding and finds it at launch.
class ScratchCursor {
 public:
  /// For sizing: every piece is null.
  explicit ScratchCursor(const Site& site) : threads_(site.device->units) {}
  explicit ScratchCursor(const CpuCall& call)
      : start_(call.scratch), thread_(call.thread), threads_(call.team.size()) {}

  /// A piece that all threads see.
  template <class T>
  T* shared(size_t count) {
    return take<T>(count, 0, 1);
  }

  /// A piece for this thread alone. Only the first `users` threads get one.
  template <class T>
  T* own(size_t count, int users = Team::kMaxThreads) {
    return take<T>(count, thread_, std::min(users, threads_));
  }

  size_t bytes() const { return bytes_; }

 private:
  template <class T>
  T* take(size_t count, int copy, int copies) {
    const size_t stride = round_up(count * sizeof(T), kCacheLine);
    const size_t offset = std::exchange(bytes_, bytes_ + copies * stride) + copy * stride;
    return start_ != nullptr && copy < copies ? reinterpret_cast<T*>(start_ + offset) : nullptr;
  }

  std::byte* start_ = nullptr;
  int thread_ = 0;
  int threads_;
  size_t bytes_ = 0;
};

}  // namespace lanefold
