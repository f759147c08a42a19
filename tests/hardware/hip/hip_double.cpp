// A double of HIP's runtime, with one GPU that the environment describes. It refuses a kernel that has no code object
// for that GPU, as the real one does, and of the rest it runs none: it only answers for the trial kernel.
//
//   HIP_DOUBLE_GPU     "TARGET WAVE_LANES BYTES NAME"; without it there is no GPU
//   HIP_DOUBLE_LOG     a file that gets a line for each call
//   HIP_DOUBLE_FAILS   the name of a call that fails

#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

hipError_t called(const std::string& call, const std::string& details = "") {
  static std::ofstream log(environment("HIP_DOUBLE_LOG"));
  log << call << ' ' << details << '\n' << std::flush;
  return call == environment("HIP_DOUBLE_FAILS") ? hipErrorUnknown : hipSuccess;
}

hipDeviceProp_t described_gpu() {
  hipDeviceProp_t gpu{};
  std::istringstream words(environment("HIP_DOUBLE_GPU"));
  words >> gpu.gcnArchName >> gpu.warpSize >> gpu.totalGlobalMem >> std::ws;
  words.getline(gpu.name, sizeof gpu.name);
  gpu.major = 11;  // HIP makes up a compute capability
  gpu.minor = 5;
  gpu.multiProcessorCount = 20;
  gpu.sharedMemPerBlock = 64 << 10;
  gpu.pciBusID = 0xc5;
  return gpu;
}

/// What the compiler registers for each source file.
struct FatBinary {
  uint32_t magic;
  uint32_t version;
  const char* bundle;
};

struct Kernel {
  const FatBinary* binary;
  std::string name;
};

std::map<const void*, Kernel> kernels;

/// Empty if there is none for the GPU. A bundle has 24 bytes of magic, a count, and for each code object its offset,
/// its size and the length of its name, which follows.
std::string_view code_object(const FatBinary& binary) {
  const std::string with_features = described_gpu().gcnArchName;
  const std::string target = with_features.substr(0, with_features.find(':'));
  const std::string generic = target.substr(0, target.size() - 2) + "-generic";
  const char* next = binary.bundle + 24;
  const auto number = [&] {
    uint64_t value = 0;
    std::memcpy(&value, next, sizeof value);
    next += sizeof value;
    return value;
  };
  for (uint64_t left = number(); left > 0; --left) {
    const char* start = binary.bundle + number();
    const std::string_view code(start, number());
    const uint64_t length = number();
    const std::string_view name(next, length);
    next += length;
    if (name.ends_with("--" + target) || name.ends_with("--" + generic)) return code;
  }
  return {};
}

/// In the MessagePack of a code object's notes, a small number is the byte after its key.
int wave_lanes_of(std::string_view code) {
  constexpr std::string_view kKey = ".wavefront_size";
  return code.at(code.find(kKey) + kKey.size());
}

hipError_t allocate(const char* call, void** block, size_t bytes) {
  *block = std::calloc(bytes, 1);
  return called(call, std::to_string(bytes));
}

hipError_t release(const char* call, void* block) {
  std::free(block);
  return called(call);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): HIP's names
extern "C" {

const FatBinary* __hipRegisterFatBinary(const FatBinary* binary) { return binary; }
void __hipUnregisterFatBinary(const FatBinary*) {}
void __hipRegisterFunction(const FatBinary* binary, const void* stub, const char* name, ...) {
  kernels[stub] = {binary, name};
}
hipError_t __hipPopCallConfiguration(dim3*, dim3*, size_t*, hipStream_t*) { return hipErrorNotSupported; }

hipError_t hipGetDeviceCount(int* count) {
  *count = environment("HIP_DOUBLE_GPU").empty() ? 0 : 1;
  return *count > 0 ? called(__func__) : hipErrorNoDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* gpu, int) {
  *gpu = described_gpu();
  return called("hipGetDeviceProperties");  // a macro adds a version to the function's name
}

hipError_t hipLaunchKernel(const void* stub, dim3, dim3 threads, void** arguments, size_t shared_bytes, hipStream_t) {
  const Kernel& kernel = kernels.at(stub);
  const std::string_view code = code_object(*kernel.binary);
  if (code.empty()) return hipErrorNoBinaryForGpu;
  if (shared_bytes > described_gpu().sharedMemPerBlock) return hipErrorInvalidValue;
  if (kernel.name.find("trial") != std::string::npos) **static_cast<int**>(arguments[0]) = wave_lanes_of(code);
  return called(__func__, kernel.name + ' ' + std::to_string(threads.x));
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind, hipStream_t) {
  std::memcpy(to, from, bytes);
  return called(__func__, std::to_string(bytes));
}

const char* hipGetErrorString(hipError_t code) { return code == hipErrorNoDevice ? "no device" : "the double failed"; }
hipError_t hipMalloc(void** block, size_t bytes) { return allocate(__func__, block, bytes); }
hipError_t hipHostMalloc(void** block, size_t bytes, unsigned) { return allocate(__func__, block, bytes); }
hipError_t hipFree(void* block) { return release(__func__, block); }
hipError_t hipHostFree(void* block) { return release(__func__, block); }
hipError_t hipSetDevice(int) { return called(__func__); }
hipError_t hipStreamCreateWithFlags(hipStream_t*, unsigned) { return called(__func__); }
hipError_t hipStreamDestroy(hipStream_t) { return called(__func__); }
hipError_t hipStreamSynchronize(hipStream_t) { return called(__func__); }
hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode) { return called(__func__); }
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t*) { return called(__func__); }
hipError_t hipGraphInstantiate(hipGraphExec_t*, hipGraph_t, hipGraphNode_t*, char*, size_t) { return called(__func__); }
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t) { return called(__func__); }
hipError_t hipGraphDestroy(hipGraph_t) { return called(__func__); }
hipError_t hipGraphExecDestroy(hipGraphExec_t) { return called(__func__); }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
