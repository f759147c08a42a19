#include <cuda_runtime_api.h>

#include <algorithm>
#include <unordered_map>

#include "backends/gpu/hopper/ports.h"
#include "backends/gpu/platform/vendor_stream.h"

namespace lanefold::gpu {
namespace {

struct CudaApi {
  using Code = cudaError_t;
  using Queue = cudaStream_t;
  using Graph = cudaGraph_t;
  using ReadyGraph = cudaGraphExec_t;

  static constexpr std::string_view kTargetsOption = "CMAKE_CUDA_ARCHITECTURES";
  static constexpr Code kSuccess = cudaSuccess;
  static constexpr Code kOutOfMemory = cudaErrorMemoryAllocation;

  static bool means_no_code(Code code) { return code == cudaErrorNoKernelImageForDevice; }
  static const char* describe(Code code) { return cudaGetErrorString(code); }
  static Code set_device(int index) { return cudaSetDevice(index); }
  static Code create_queue(Queue* queue) { return cudaStreamCreateWithFlags(queue, cudaStreamNonBlocking); }
  static Code destroy_queue(Queue queue) { return cudaStreamDestroy(queue); }
  static Code synchronize(Queue queue) { return cudaStreamSynchronize(queue); }
  static Code allocate(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
  static Code allocate_pinned(void** block, size_t bytes) { return cudaMallocHost(block, bytes); }
  static Code free(void* block) { return cudaFree(block); }
  static Code free_pinned(void* block) { return cudaFreeHost(block); }
  static Code copy(void* to, const void* from, size_t bytes, Queue queue) {
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue);
  }
  static Code begin_capture(Queue queue) { return cudaStreamBeginCapture(queue, cudaStreamCaptureModeRelaxed); }
  static Code end_capture(Queue queue, Graph* graph) { return cudaStreamEndCapture(queue, graph); }
  static Code instantiate(ReadyGraph* ready, Graph graph) { return cudaGraphInstantiate(ready, graph, 0); }
  static Code launch_graph(ReadyGraph graph, Queue queue) { return cudaGraphLaunch(graph, queue); }
  static Code destroy_graph(Graph graph) { return cudaGraphDestroy(graph); }
  static Code destroy_ready_graph(ReadyGraph graph) { return cudaGraphExecDestroy(graph); }
};

class CudaStream final : public VendorStream<CudaApi> {
 public:
  CudaStream(cudaStream_t queue, const Device& device, bool dependent_launch)
      : VendorStream(queue, device), dependent_launch_(dependent_launch) {}

 private:
  /// Readies a kernel on its first launch. Tells whether it was compiled with await_inputs() in it.
  bool prepare(const void* kernel) {
    const auto [entry, is_new] = awaits_inputs_.try_emplace(kernel);
    if (!is_new) return entry->second;
    cudaFuncAttributes attributes{};
    keep(cudaFuncGetAttributes(&attributes, kernel));
    keep(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              device().shared_memory_bytes - static_cast<int>(attributes.sharedSizeBytes)));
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
                                    .stream = queue(),
                                    .attrs = &overlap,
                                    .numAttrs = prepare(kernel) && dependent_launch_ ? 1U : 0U};
    void* argument = const_cast<std::byte*>(call.argument.data());
    keep(cudaLaunchKernelExC(&config, kernel, &argument));
  }

  bool dependent_launch_;
  std::unordered_map<const void*, bool> awaits_inputs_;
};

}  // namespace

BackendKind platform_kind() { return BackendKind::cuda; }

Result<std::unique_ptr<Stream>> open_stream(const Device& device, bool dependent_launch) {
  return std::make_unique<CudaStream>(TRY(CudaStream::open_queue(device)), device, dependent_launch);
}

std::vector<Port> platform_ports() {
  std::vector<Port> ports = hopper_quantized_ports();
  std::ranges::copy(hopper_linear_ports(), std::back_inserter(ports));
  std::ranges::copy(hopper_attention_ports(), std::back_inserter(ports));
  return ports;
}

}  // namespace lanefold::gpu
