#include "backends/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "backends/cpu/cpu_backend.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

/// Libraries stay loaded until the process ends, since ports and errors point into them.
Result<const BackendTable*> load_library(std::string_view name, std::string_view title, std::string_view remedy) {
  std::error_code ignored;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const fs::path path = prefix / "lib" / "lanefold" / formatted("liblanefold-{}.so", name);
  if (!fs::exists(path, ignored)) return fail(ErrorKind::no_port, "this build has no {} back end; {}", title, remedy);

  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto* found =
      library != nullptr ? static_cast<const BackendExport*>(dlsym(library, "lanefold_backend")) : nullptr;
  if (found == nullptr) return fail(ErrorKind::system, "cannot load the {} back end: {}", title, dlerror());
  if (std::string_view(found->version) != LANEFOLD_VERSION) {
    return fail(ErrorKind::system, "{} is from lanefold {} and this is {}; install both from one package",
                path.string(), found->version, LANEFOLD_VERSION);
  }
  return found->table;
}

Result<Target> target_for(const BackendTable& table, Device device) {
  if (!device.unusable.empty()) return fail(ErrorKind::no_device, "{}", device.unusable);
  return Target{&table, std::move(device)};
}

Result<Target> numbered_target(const BackendTable& table, int index) {
  std::vector<Device> devices = TRY(table.probe());
  if (index >= std::ssize(devices)) {
    return fail(ErrorKind::no_device, "there is no {0}:{1}, since this machine has {2} {3} device{4}; choose {0}:0",
                name_of(table.kind), index, devices.size(), title_of(table.kind), devices.size() == 1 ? "" : "s");
  }
  return target_for(table, std::move(devices[index]));
}

Result<Target> roomiest_gpu(BackendKind kind) {
  const BackendTable* table = TRY(load_backend(kind));
  return target_for(*table, std::ranges::max(TRY(table->probe()), {}, &Device::memory_limit_bytes));
}

Result<Target> best_target(std::vector<std::string>& warnings) {
  Result<Target> gpu = roomiest_gpu(BackendKind::cuda);
  if (gpu) return gpu;
  if (std::error_code ignored; fs::exists("/dev/nvidiactl", ignored)) {
    warnings.push_back(formatted("running on the CPU although there is an NVIDIA driver: {}", gpu.error().message));
  }
  return numbered_target(cpu_backend(), 0);
}

}  // namespace

Result<const BackendTable*> load_backend(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return &cpu_backend();
    case BackendKind::cuda:
      return load_library(name_of(kind), title_of(kind), "build again with nvcc on PATH, or use --device cpu");
    case BackendKind::rocm:
    case BackendKind::metal:
      return fail(ErrorKind::no_port, "lanefold has no {} back end; use --device cpu", title_of(kind));
  }
  __builtin_unreachable();
}

Result<Target> find_target(std::string_view choice, std::vector<std::string>& warnings) {
  const DeviceChoice parsed = TRY(parse_device_choice(choice));
  if (!parsed.simulated.empty()) {
    const std::string title = "sim:" + parsed.simulated;
    return numbered_target(*TRY(load_library("sim-" + parsed.simulated, title, "only a test build has simulated GPUs")),
                           0);
  }
  if (!parsed.kind) return best_target(warnings);
  return numbered_target(*TRY(load_backend(*parsed.kind)), parsed.index);
}

}  // namespace lanefold
