#include "backends/loader.h"

#include <dlfcn.h>

#include <filesystem>

#include "backends/cpu/cpu_backend.h"
#include "hardware/budget.h"
#include "hardware/choice.h"
#include "hardware/system_files.h"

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
  if (found == nullptr) {
    return fail(ErrorKind::no_device,
                "cannot load the {0} back end ({1}); install {0}'s runtime, or add its folder to LD_LIBRARY_PATH",
                title, dlerror());
  }
  if (std::string_view(found->version) != LANEFOLD_VERSION) {
    return fail(ErrorKind::system, "{} is from lanefold {} and this is {}; install both from one package",
                path.string(), found->version, LANEFOLD_VERSION);
  }
  return found->table;
}

RuntimeFacts ask(BackendKind kind, const Result<const BackendTable*>& table) {
  if (!table) return {.kind = kind, .devices = Failure(table.error())};
  return {kind, (*table)->built_for, (*table)->probe()};
}

/// The CPU needs no facts about GPUs, and so starts without loading their runtimes.
Result<Device> find_named(BackendKind kind, int index) {
  const RuntimeFacts runtime = ask(kind, load_backend(kind));
  if (kind == BackendKind::cpu) return named_device(TRY(runtime.devices), runtime, index);
  return named_device(report_gpus(gather_machine_facts(system_root()), runtime), runtime, index);
}

Result<Device> with_budget(Device device, std::optional<uint64_t> memory_limit) {
  TRY(set_budget(device, memory_limit, memory_sources(system_root())));
  return device;
}

Result<Device> find_best(std::vector<std::string>& warnings, std::optional<uint64_t> memory_limit) {
  const std::vector<Device> devices = TRY(report_devices(memory_limit));
  const Device* gpu = TRY(best_gpu(std::span(devices).subspan(1), warnings));
  return gpu != nullptr ? *gpu : devices.front();
}

Result<Target> simulated_target(const std::string& name, std::optional<uint64_t> memory_limit) {
  const BackendTable* table = TRY(load_library("sim-" + name, "sim:" + name, "only a test build has simulated GPUs"));
  Device device = TRY(table->probe()).front();
  device.memory_kind = MemoryKind::discrete;
  TRY(set_budget(device, memory_limit, {.gpu = [](const Device&) { return GpuMemory{}; }}));
  return Target{table, std::move(device)};
}

}  // namespace

Result<const BackendTable*> load_backend(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return &cpu_backend();
    case BackendKind::cuda: return load_library(name_of(kind), title_of(kind), "build again with nvcc on PATH");
    case BackendKind::rocm: return load_library(name_of(kind), title_of(kind), "install ROCm and build again");
    case BackendKind::metal: return fail(ErrorKind::no_port, "lanefold has no Metal back end");
  }
  __builtin_unreachable();
}

Result<std::vector<Device>> report_devices(std::optional<uint64_t> memory_limit) {
  const MachineFacts machine = gather_machine_facts(system_root());
  std::vector<Device> devices;
  for (const BackendKind kind : kBackendKinds) {
    const RuntimeFacts runtime = ask(kind, load_backend(kind));
    const std::vector<Device> found = kind == BackendKind::cpu ? TRY(runtime.devices) : report_gpus(machine, runtime);
    for (const Device& device : found) devices.push_back(TRY(with_budget(device, memory_limit)));
  }
  return devices;
}

Result<Target> find_target(std::string_view choice, std::vector<std::string>& warnings,
                           std::optional<uint64_t> memory_limit) {
  const DeviceChoice parsed = TRY(parse_device_choice(choice));
  if (!parsed.simulated.empty()) return simulated_target(parsed.simulated, memory_limit);
  const Device device = parsed.kind ? TRY(with_budget(TRY(find_named(*parsed.kind, parsed.index)), memory_limit))
                                    : TRY(find_best(warnings, memory_limit));
  if (!device.note.empty()) warnings.push_back(device.note);
  return Target{TRY(load_backend(device.kind)), device};
}

}  // namespace lanefold
