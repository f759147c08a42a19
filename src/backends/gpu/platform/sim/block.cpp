#include "backends/gpu/platform/sim/block.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <mutex>

namespace lanefold::gpu::sim {

constinit Place place;

namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr int kMaxBlocksYZ = 65535;
constexpr size_t kCopyBytes = 16;

/// Keeps the stacks of fibers that have ended, since mapping a stack costs far more than running a lane.
class StackPool {
 public:
  static context::stack_context allocate() {
    if (spare.empty()) {
      context::stack_context stack = context::protected_fixedsize_stack(size_t{256} << 10).allocate();
      const size_t stagger = made++ % 16 * 256;  // or every lane's frame would fall in the same sets of the cache
      stack.sp = static_cast<std::byte*>(stack.sp) - stagger;
      stack.size -= stagger;
      return stack;
    }
    const context::stack_context stack = spare.back();
    spare.pop_back();
    return stack;
  }
  static void deallocate(context::stack_context& stack) { spare.push_back(stack); }

 private:
  static inline std::vector<context::stack_context> spare;
  static inline size_t made = 0;
};

struct Meeting {
  int size = 0;
  int arrived = 0;
  uint32_t site = 0;
  uint64_t held = 0;  // how many have been completed
  alignas(64) std::array<std::array<std::byte, kMailboxBytes>, 2> mailboxes;
};

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Lane {
  context::fiber fiber;  // empty while it runs, and once it has ended
  const Meeting* awaited = nullptr;
  uint64_t awaited_number = 0;
  std::array<Meeting*, 3> meetings{};  // by Scope
  int thread = 0;
  int copy_groups = 0;
  std::vector<Copy> copies;

  bool can_run() const { return awaited->held > awaited_number; }
  void await(Meeting& meeting) {
    awaited = &meeting;
    awaited_number = meeting.held;
    ++meeting.arrived;
  }
};

/// The lanes of one launch. Switching among them is most of sim's cost, so they serve one block after another, and a
/// lane that must wait switches straight to the next.
class Block {
 public:
  Block(const Machine& machine, const KernelCall& call, int threads)
      : machine_(machine), call_(call), lanes_(threads), groups_(threads / 32), waves_(threads / machine.wave_lanes) {
    for (int i = 0; i < threads; ++i) {
      Lane& lane = lanes_[i];
      lane.thread = in_order(i, threads);
      lane.meetings = {&groups_[lane.thread / 32], &waves_[lane.thread / machine.wave_lanes], &whole_};
      for (Meeting* meeting : lane.meetings) ++meeting->size;
      lane.await(end_);
      lane.fiber = context::fiber(std::allocator_arg, StackPool(),
                                  [this](context::fiber&& previous) { return serve_blocks(std::move(previous)); });
    }
  }

  /// Runs the block at `place`. Gives what went wrong, or null.
  const char* run(bool is_last) {
    is_last_ = is_last;
    awaited_inputs_ = false;
    end_.arrived = 0;
    ++end_.held;
    switch_to(lanes_.front());
    require(end_.arrived == whole_.size, "only some lanes reached a barrier, shuffle or matrix instruction");
    require(awaited_inputs_, "a block ended without await_inputs()");
    return fault_;
  }

  Lane& lane() { return *current_; }
  int in_order(int index, int count) const { return machine_.reversed ? count - 1 - index : index; }
  Meeting& meeting(Scope scope) { return *current_->meetings[static_cast<size_t>(scope)]; }

  void meet(Meeting& meeting, uint32_t site) {
    require(meeting.arrived == 0 || meeting.site == site, "lanes wait at different barriers or shuffles");
    meeting.site = site;
    current_->await(meeting);
    if (meeting.arrived == meeting.size) {
      meeting.arrived = 0;
      ++meeting.held;
    }
    switch_to(next_lane());
  }

  void await_inputs() { awaited_inputs_ = true; }
  void fault(const char* what) {
    if (fault_ == nullptr) fault_ = what;
  }

 private:
  context::fiber serve_blocks(context::fiber&& previous) {
    previous_->fiber = std::move(previous);
    for (;;) {
      current_->copies.clear();
      call_.run_on_host(call_.kernel, call_.argument.data());
      current_->await(end_);
      if (is_last_) return hand_over(next_lane());
      switch_to(next_lane());
    }
  }

  /// A wave goes round as far as it can alone, which is the order that most exposes a missing barrier.
  Lane& next_lane() {
    const size_t index = current_ - lanes_.data();
    const size_t last = machine_.wave_lanes - 1;
    for (size_t step = 1; step <= last + 1; ++step) {
      if (Lane& next = lanes_[(index & ~last) | ((index + step) & last)]; next.can_run()) return next;
    }
    for (size_t step = 1; step < lanes_.size() && fault_ == nullptr; ++step) {
      if (Lane& next = lanes_[((index | last) + step) % lanes_.size()]; next.can_run()) return next;
    }
    return host_;
  }

  context::fiber hand_over(Lane& next) {
    previous_ = std::exchange(current_, &next);
    place.thread = next.thread;
    return std::move(next.fiber);
  }

  void switch_to(Lane& next) {
    if (&next == current_) return;
    context::fiber previous = hand_over(next).resume();
    previous_->fiber.swap(previous);
  }

  const Machine& machine_;
  const KernelCall& call_;
  Lane host_;                // the caller of run()
  std::vector<Lane> lanes_;  // in the order in which they run
  Lane* current_ = &host_;
  Lane* previous_ = nullptr;
  std::vector<Meeting> groups_;
  std::vector<Meeting> waves_;
  Meeting whole_;
  Meeting end_;  // where lanes wait for the next block
  bool is_last_ = false;
  bool awaited_inputs_ = false;
  const char* fault_ = nullptr;
};

// One kernel runs at a time, since a thread-local in a loaded library costs a call at every use.
std::mutex launching;
constinit Block* running = nullptr;

}  // namespace

Status run_kernel(const Machine& machine, const KernelCall& call, const LaunchShape& shape) {
  const Grid grid = shape.blocks;
  if (std::min({grid.x, grid.y, grid.z, shape.threads}) < 1 || std::max(grid.y, grid.z) > kMaxBlocksYZ ||
      shape.threads > kMaxThreads || shape.threads % machine.wave_lanes != 0 ||
      std::cmp_greater(shape.shared_bytes, machine.shared_bytes)) {
    return fail(ErrorKind::system,
                "sim: the target cannot launch {} by {} by {} blocks of {} threads and {} shared bytes", grid.x, grid.y,
                grid.z, shape.threads, shape.shared_bytes);
  }
  const std::scoped_lock lock(launching);
  const auto block = std::make_unique<Block>(machine, call, shape.threads);
  std::vector<std::byte> shared(shape.shared_bytes);
  running = block.get();
  const int count = grid.x * grid.y * grid.z;
  for (int i = 0; i < count; ++i) {
    const int index = block->in_order(i, count);
    std::ranges::fill(shared, std::byte{0xff});
    place = {0, {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y}, grid, shared.data()};
    if (const char* what = block->run(i == count - 1)) return fail(ErrorKind::system, "sim: {}", what);
  }
  return {};
}

void meet(Scope scope, uint32_t site) { running->meet(running->meeting(scope), site); }

void* mailbox(Scope scope) {
  Meeting& meeting = running->meeting(scope);
  return meeting.mailboxes[meeting.held % 2].data();
}

void start_copy(void* to, const void* from) {
  require((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % kCopyBytes == 0,
          "a copy is not aligned");
  std::memset(to, 0xff, kCopyBytes);
  running->lane().copies.push_back({to, from, running->lane().copy_groups});
}

void commit_copies() { ++running->lane().copy_groups; }

void await_copies(int pending_groups) {
  Lane& lane = running->lane();
  constexpr std::array<std::byte, kCopyBytes> kZeros{};
  auto copy = lane.copies.begin();
  for (; copy != lane.copies.end() && copy->group < lane.copy_groups - pending_groups; ++copy) {
    std::memcpy(copy->to, copy->from != nullptr ? copy->from : kZeros.data(), kCopyBytes);
  }
  lane.copies.erase(lane.copies.begin(), copy);
}

void await_inputs() { running->await_inputs(); }
void fault(const char* what) { running->fault(what); }

}  // namespace lanefold::gpu::sim
