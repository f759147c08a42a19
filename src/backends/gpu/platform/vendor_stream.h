#pragma once

// What CUDA's and HIP's streams share: all but the launch.

#include "backends/gpu/platform/runtime.h"
#include "base/sizes.h"

namespace lanefold::gpu {

/// `Api` gives a runtime's types, codes and calls under common names. cuda/runtime.cpp and hip/runtime.cpp each have
/// one.
template <class Api>
class VendorStream : public Stream {
 public:
  using Code = typename Api::Code;

  VendorStream(typename Api::Queue queue, const Device& device) : queue_(queue), device_(device) {}
  VendorStream(const VendorStream&) = delete;
  VendorStream& operator=(const VendorStream&) = delete;

  ~VendorStream() override {
    for (const auto graph : graphs_) keep(Api::destroy_ready_graph(graph));
    for (void* block : device_blocks_) keep(Api::free(block));
    for (void* block : pinned_blocks_) keep(Api::free_pinned(block));
    keep(Api::destroy_queue(queue_));
  }

  static Result<typename Api::Queue> open_queue(const Device& device) {
    typename Api::Queue queue = nullptr;
    TRY(check(Api::set_device(device.index), "opening " + device.id));
    TRY(check(Api::create_queue(&queue), "opening " + device.id));
    return queue;
  }

  Result<std::byte*> allocate(size_t bytes) override { return allocate_with(Api::allocate, bytes, device_blocks_); }
  Result<std::byte*> allocate_pinned(size_t bytes) override {
    return allocate_with(Api::allocate_pinned, bytes, pinned_blocks_);
  }

  void copy(std::span<const std::byte> from, std::byte* to) override {
    keep(Api::set_device(device_.index));
    keep(Api::copy(to, from.data(), from.size(), queue_));
  }

  Status finish() override {
    keep(Api::synchronize(queue_));
    return check(first_error_, "running kernels");
  }

  Result<size_t> capture(const std::function<void()>& enqueue) override {
    TRY(check(Api::begin_capture(queue_), "recording a graph"));
    enqueue();
    typename Api::Graph graph = nullptr;
    TRY(check(Api::end_capture(queue_, &graph), "recording a graph"));
    typename Api::ReadyGraph ready = nullptr;
    const Code code = Api::instantiate(&ready, graph);
    static_cast<void>(Api::destroy_graph(graph));
    TRY(check(code, "preparing a graph"));
    graphs_.push_back(ready);
    return graphs_.size() - 1;
  }

  void replay(size_t graph) override { keep(Api::launch_graph(graphs_[graph], queue_)); }

 protected:
  typename Api::Queue queue() const { return queue_; }
  const Device& device() const { return device_; }

  void keep(Code code) {
    if (first_error_ == Api::kSuccess) first_error_ = code;
  }

 private:
  static Status check(Code code, std::string_view doing) {
    if (code == Api::kSuccess) return {};
    if (Api::means_no_code(code)) {
      return fail(ErrorKind::no_device, "this build has no code for this GPU; add it to {} and build again",
                  Api::kTargetsOption);
    }
    return fail(code == Api::kOutOfMemory ? ErrorKind::out_of_memory : ErrorKind::system, "{} failed while {}: {}",
                title_of(platform_kind()), doing, Api::describe(code));
  }

  Result<std::byte*> allocate_with(Code (*allocator)(void**, size_t), size_t bytes, std::vector<void*>& blocks) {
    void* block = nullptr;
    keep(Api::set_device(device_.index));
    TRY(check(allocator(&block, bytes), formatted("allocating {}", in_binary_units(bytes))));
    return static_cast<std::byte*>(blocks.emplace_back(block));
  }

  typename Api::Queue queue_;
  Device device_;
  Code first_error_ = Api::kSuccess;  // stays, since a device that has faulted fails every later call
  std::vector<void*> device_blocks_;
  std::vector<void*> pinned_blocks_;
  std::vector<typename Api::ReadyGraph> graphs_;
};

}  // namespace lanefold::gpu
