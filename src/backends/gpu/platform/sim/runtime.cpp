#include "backends/gpu/platform/runtime.h"

#include <algorithm>
#include <cstdlib>

#include "backends/gpu/platform/sim/block.h"
#include "backends/gpu/platform/sim/targets.h"
#include "base/sizes.h"

namespace lanefold::gpu {
namespace {

/// Does everything at once, on the calling thread. A graph keeps its arguments as they were when it was captured.
class SimStream final : public Stream {
 public:
  Result<std::byte*> allocate(size_t bytes) override {
    void* block = nullptr;
    if (posix_memalign(&block, 256, bytes) != 0) {
      return fail(ErrorKind::out_of_memory, "sim cannot allocate {}", in_binary_units(bytes));
    }
    return static_cast<std::byte*>(blocks_.emplace_back(block).get());
  }

  Result<std::byte*> allocate_pinned(size_t bytes) override { return allocate(bytes); }
  void copy(std::span<const std::byte> from, std::byte* to) override { std::ranges::copy(from, to); }
  Status finish() override { return status_; }

  Result<size_t> capture(const std::function<void()>& enqueue) override {
    graphs_.emplace_back();
    capturing_ = true;
    enqueue();
    capturing_ = false;
    return graphs_.size() - 1;
  }

  void replay(size_t graph) override {
    for (const Node& node : graphs_[graph])
      submit({node.call.kernel, node.argument, node.call.run_on_host}, node.shape);
  }

 private:
  struct Node {
    KernelCall call;
    std::vector<std::byte> argument;
    LaunchShape shape;
  };
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  void submit(const KernelCall& call, const LaunchShape& shape) override {
    if (capturing_) {
      graphs_.back().push_back({call, {call.argument.begin(), call.argument.end()}, shape});
    } else if (status_) {
      status_ = sim::run_kernel(machine_, call, shape);
    }
  }

  sim::Machine machine_{sim::Target::kWaveLanes, sim::Target::kSharedBytes,
                        std::getenv("LANEFOLD_SIM_REVERSED") != nullptr};
  Status status_;
  bool capturing_ = false;
  std::vector<std::unique_ptr<void, Free>> blocks_;
  std::vector<std::vector<Node>> graphs_;
};

}  // namespace

BackendKind platform_kind() { return sim::Target::kKind; }

Result<std::vector<Device>> probe_devices() {
  constexpr uint64_t kMemory = uint64_t{8} << 30;
  return std::vector{Device{.kind = sim::Target::kKind,
                            .id = formatted("sim:{}", sim::Target::kName),
                            .name = "simulated GPU",
                            .architecture = std::string(sim::Target::kName),
                            .memory_bytes = kMemory,
                            .memory_limit_bytes = kMemory,
                            .units = 4,  // few, so that small tests reach the kernels' stride loops
                            .wave_lanes = sim::Target::kWaveLanes,
                            .shared_memory_bytes = sim::Target::kSharedBytes}};
}

Result<std::unique_ptr<Stream>> open_stream(const Device& /*device*/, bool /*dependent_launch*/) {
  return std::make_unique<SimStream>();
}

std::vector<Port> platform_ports() { return {}; }

}  // namespace lanefold::gpu
