#include "backends/gpu/platform/runtime.h"

#include <cuda_runtime_api.h>

#include <unordered_map>

#include "backends/gpu/hopper/ports.h"
#include "base/sizes.h"

namespace lanefold::gpu {
namespace {

Status check(cudaError_t code, std::string_view doing) {
  if (code == cudaSuccess) return {};
  if (code == cudaErrorNoKernelImageForDevice) {
    return fail(ErrorKind::no_device,
                "this build has no code for this GPU; add it to CMAKE_CUDA_ARCHITECTURES and build again");
  }
  return fail(code == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory : ErrorKind::system,
              "CUDA failed while {}: {}", doing, cudaGetErrorString(code));
}

class CudaStream final : public Stream {
 public:
  CudaStream(cudaStream_t stream, const Device& device, bool dependent_launch)
      : stream_(stream), device_(device), dependent_launch_(dependent_launch) {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;

  ~CudaStream() override {
    for (cudaGraphExec_t graph : graphs_) cudaGraphExecDestroy(graph);
    for (void* block : device_blocks_) cudaFree(block);
    for (void* block : pinned_blocks_) cudaFreeHost(block);
    cudaStreamDestroy(stream_);
  }

  Result<std::byte*> allocate(size_t bytes) override { return allocate_with(cudaMalloc, bytes, device_blocks_); }
  Result<std::byte*> allocate_pinned(size_t bytes) override {
    return allocate_with(cudaMallocHost, bytes, pinned_blocks_);
  }

  void copy(std::span<const std::byte> from, std::byte* to) override {
    keep(cudaSetDevice(device_.index));
    keep(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDefault, stream_));
  }

  Status finish() override {
    keep(cudaStreamSynchronize(stream_));
    return check(first_error_, "running kernels");
  }

  Result<size_t> capture(const std::function<void()>& enqueue) override {
    TRY(check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "recording a graph"));
    enqueue();
    cudaGraph_t graph = nullptr;
    TRY(check(cudaStreamEndCapture(stream_, &graph), "recording a graph"));
    cudaGraphExec_t ready = nullptr;
    const cudaError_t code = cudaGraphInstantiate(&ready, graph, 0);
    cudaGraphDestroy(graph);
    TRY(check(code, "preparing a graph"));
    graphs_.push_back(ready);
    return graphs_.size() - 1;
  }

  void replay(size_t graph) override { keep(cudaGraphLaunch(graphs_[graph], stream_)); }

 private:
  void keep(cudaError_t code) {
    if (first_error_ == cudaSuccess) first_error_ = code;
  }

  Result<std::byte*> allocate_with(cudaError_t (*allocator)(void**, size_t), size_t bytes, std::vector<void*>& blocks) {
    void* block = nullptr;
    keep(cudaSetDevice(device_.index));
    TRY(check(allocator(&block, bytes), formatted("allocating {}", in_binary_units(bytes))));
    return static_cast<std::byte*>(blocks.emplace_back(block));
  }

  /// Readies a kernel on its first launch. Tells whether it was compiled with await_inputs() in it.
  bool prepare(const void* kernel) {
    const auto [entry, is_new] = awaits_inputs_.try_emplace(kernel);
    if (!is_new) return entry->second;
    cudaFuncAttributes attributes{};
    keep(cudaFuncGetAttributes(&attributes, kernel));
    keep(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              device_.shared_memory_bytes - static_cast<int>(attributes.sharedSizeBytes)));
    // Kernels that split a multiprocessor's cache differently could not share it, and so could not overlap.
    keep(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared));
    return entry->second = attributes.ptxVersion >= 90;
  }

  void submit(const KernelCall& call, const LaunchShape& shape) override {
    const auto* kernel = reinterpret_cast<const void*>(call.kernel);
    cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{.gridDim = dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z),
                                    .blockDim = dim3(shape.threads),
                                    .dynamicSmemBytes = shape.shared_bytes,
                                    .stream = stream_,
                                    .attrs = &overlap,
                                    .numAttrs = prepare(kernel) && dependent_launch_ ? 1U : 0U};
    void* argument = const_cast<std::byte*>(call.argument.data());
    keep(cudaLaunchKernelExC(&config, kernel, &argument));
  }

  cudaStream_t stream_;
  Device device_;
  bool dependent_launch_;
  cudaError_t first_error_ = cudaSuccess;  // stays, since a device that has faulted fails every later call
  std::vector<void*> device_blocks_;
  std::vector<void*> pinned_blocks_;
  std::vector<cudaGraphExec_t> graphs_;
  std::unordered_map<const void*, bool> awaits_inputs_;
};

}  // namespace

BackendKind platform_kind() { return BackendKind::cuda; }

Result<std::unique_ptr<Stream>> open_stream(const Device& device, bool dependent_launch) {
  cudaStream_t stream = nullptr;
  TRY(check(cudaSetDevice(device.index), "opening " + device.id));
  TRY(check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "opening " + device.id));
  return std::make_unique<CudaStream>(stream, device, dependent_launch);
}

std::vector<Port> platform_ports() { return hopper_ports(); }

}  // namespace lanefold::gpu
