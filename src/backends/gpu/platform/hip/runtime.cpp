#include <hip/hip_runtime_api.h>

#include "backends/gpu/platform/vendor_stream.h"

namespace lanefold::gpu {
namespace {

struct HipApi {
  using Code = hipError_t;
  using Queue = hipStream_t;
  using Graph = hipGraph_t;
  using ReadyGraph = hipGraphExec_t;

  static constexpr std::string_view kTargetsOption = "LANEFOLD_ROCM_TARGETS";
  static constexpr Code kSuccess = hipSuccess;
  static constexpr Code kOutOfMemory = hipErrorOutOfMemory;

  static bool means_no_code(Code code) {
    return code == hipErrorNoBinaryForGpu || code == hipErrorInvalidDeviceFunction;
  }
  static const char* describe(Code code) { return hipGetErrorString(code); }
  static Code set_device(int index) { return hipSetDevice(index); }
  static Code create_queue(Queue* queue) { return hipStreamCreateWithFlags(queue, hipStreamNonBlocking); }
  static Code destroy_queue(Queue queue) { return hipStreamDestroy(queue); }
  static Code synchronize(Queue queue) { return hipStreamSynchronize(queue); }
  static Code allocate(void** block, size_t bytes) { return hipMalloc(block, bytes); }
  static Code allocate_pinned(void** block, size_t bytes) { return hipHostMalloc(block, bytes, hipHostMallocCoherent); }
  static Code free(void* block) { return hipFree(block); }
  static Code free_pinned(void* block) { return hipHostFree(block); }
  static Code copy(void* to, const void* from, size_t bytes, Queue queue) {
    return hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, queue);
  }
  static Code begin_capture(Queue queue) { return hipStreamBeginCapture(queue, hipStreamCaptureModeRelaxed); }
  static Code end_capture(Queue queue, Graph* graph) { return hipStreamEndCapture(queue, graph); }
  static Code instantiate(ReadyGraph* ready, Graph graph) {
    return hipGraphInstantiate(ready, graph, nullptr, nullptr, 0);
  }
  static Code launch_graph(ReadyGraph graph, Queue queue) { return hipGraphLaunch(graph, queue); }
  static Code destroy_graph(Graph graph) { return hipGraphDestroy(graph); }
  static Code destroy_ready_graph(ReadyGraph graph) { return hipGraphExecDestroy(graph); }
};

class HipStream final : public VendorStream<HipApi> {
 public:
  using VendorStream::VendorStream;

 private:
  void submit(const KernelCall& call, const LaunchShape& shape) override {
    void* argument = const_cast<std::byte*>(call.argument.data());
    keep(hipLaunchKernel(reinterpret_cast<const void*>(call.kernel),
                         dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z), dim3(shape.threads), &argument,
                         shape.shared_bytes, queue()));
  }
};

}  // namespace

BackendKind platform_kind() { return BackendKind::rocm; }

Result<std::unique_ptr<Stream>> open_stream(const Device& device, bool /*dependent_launch*/) {
  return std::make_unique<HipStream>(TRY(HipStream::open_queue(device)), device);
}

std::vector<Port> platform_ports() { return {}; }

}  // namespace lanefold::gpu
