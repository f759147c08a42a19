#include "backends/gpu/platform/sim/block.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>

namespace lanefold::gpu::sim {

constinit thread_local Place place;

namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr int kMaxBlocksYZ = 65535;
constexpr size_t kCopyBytes = 16;

/// Keeps the stacks of fibers that have ended, since mapping a stack costs far more than running a lane.
class StackPool {
 public:
  static context::stack_context allocate() {
    if (spare().empty()) return context::protected_fixedsize_stack(size_t{256} << 10).allocate();
    const context::stack_context stack = spare().back();
    spare().pop_back();
    return stack;
  }
  static void deallocate(context::stack_context& stack) { spare().push_back(stack); }

 private:
  static std::vector<context::stack_context>& spare() {
    static thread_local std::vector<context::stack_context> stacks;
    return stacks;
  }
};

struct Meeting {
  int arrived = 0;
  uint32_t site = 0;
  uint64_t held = 0;  // how many have been completed
  alignas(16) std::array<std::array<std::byte, kMailboxBytes>, 2> mailboxes;
};

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Lane {
  context::fiber fiber;  // empty once it has ended
  const Meeting* awaited = nullptr;
  uint64_t awaited_number = 0;
  std::vector<Copy> copies;
  int copy_groups = 0;

  bool can_run() const { return fiber && (awaited == nullptr || awaited->held > awaited_number); }
};

class Block {
 public:
  Block(const Machine& machine, const KernelCall& call, int threads)
      : machine_(machine), call_(call), lanes_(threads), groups_(threads / 32), waves_(threads / machine.wave_lanes) {}

  /// Gives what went wrong, or null.
  const char* run() {
    awaited_inputs_ = false;
    for (Lane& lane : lanes_) start(lane);
    for (bool moved = true; moved && fault_ == nullptr;) {
      moved = false;
      for (int wave = 0; wave < std::ssize(waves_); ++wave)
        moved |= run_wave(in_order(wave, static_cast<int>(waves_.size())));
    }
    require(std::ranges::none_of(lanes_, [](const Lane& lane) { return static_cast<bool>(lane.fiber); }),
            "only some lanes reached a barrier, shuffle or matrix instruction");
    require(awaited_inputs_, "a block ended without await_inputs()");
    return fault_;
  }

  Lane& lane() { return lanes_[place.thread]; }
  int in_order(int index, int count) const { return machine_.reversed ? count - 1 - index : index; }

  std::pair<Meeting&, int> meeting_and_size(Scope scope) {
    switch (scope) {
      case Scope::group: return {groups_[place.thread / 32], 32};
      case Scope::wave: return {waves_[place.thread / machine_.wave_lanes], machine_.wave_lanes};
      case Scope::block: return {whole_, static_cast<int>(lanes_.size())};
    }
    __builtin_unreachable();
  }

  void meet(Scope scope, uint32_t site) {
    const auto [meeting, size] = meeting_and_size(scope);
    require(meeting.arrived == 0 || meeting.site == site, "lanes wait at different barriers or shuffles");
    lane().awaited = &meeting;
    lane().awaited_number = meeting.held;
    meeting.site = site;
    if (++meeting.arrived == size) {
      meeting.arrived = 0;
      ++meeting.held;
    }
    scheduler_ = std::move(scheduler_).resume();
  }

  void await_inputs() { awaited_inputs_ = true; }
  void require(bool condition, const char* otherwise) {
    if (!condition && fault_ == nullptr) fault_ = otherwise;
  }

 private:
  void start(Lane& lane) {
    lane.awaited = nullptr;
    lane.copies.clear();
    lane.fiber = context::fiber(std::allocator_arg, StackPool(), [this](context::fiber&& scheduler) {
      scheduler_ = std::move(scheduler);
      call_.run_on_host(call_.kernel, call_.argument.data());
      return std::move(scheduler_);
    });
  }

  /// Runs one wave as far as it can go alone, which is the order that most exposes a missing barrier.
  bool run_wave(int wave) {
    bool ever_moved = false;
    for (bool moved = true; moved; ever_moved |= moved) {
      moved = false;
      for (int i = 0; i < machine_.wave_lanes; ++i) {
        place.thread = wave * machine_.wave_lanes + in_order(i, machine_.wave_lanes);
        if (Lane& next = lane(); next.can_run()) {
          next.fiber = std::move(next.fiber).resume();
          moved = true;
        }
      }
    }
    return ever_moved;
  }

  const Machine& machine_;
  const KernelCall& call_;
  context::fiber scheduler_;
  std::vector<Lane> lanes_;
  std::vector<Meeting> groups_;
  std::vector<Meeting> waves_;
  Meeting whole_;
  bool awaited_inputs_ = false;
  const char* fault_ = nullptr;
};

constinit thread_local Block* running = nullptr;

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
  const auto block = std::make_unique<Block>(machine, call, shape.threads);
  std::vector<std::byte> shared(shape.shared_bytes);
  running = block.get();
  const int count = grid.x * grid.y * grid.z;
  for (int i = 0; i < count; ++i) {
    const int index = block->in_order(i, count);
    std::ranges::fill(shared, std::byte{0xff});
    place = {0, {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y}, grid, shared.data()};
    if (const char* fault = block->run()) return fail(ErrorKind::system, "sim: {}", fault);
  }
  return {};
}

void meet(Scope scope, uint32_t site) { running->meet(scope, site); }

void* mailbox(Scope scope) {
  Meeting& meeting = running->meeting_and_size(scope).first;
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
void require(bool condition, const char* otherwise) { running->require(condition, otherwise); }

}  // namespace lanefold::gpu::sim
