#include "hardware/machine.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "hardware/nvml.h"
#include "hardware/system_files.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

/// In order, and none if the folder cannot be read.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// sysfs writes a PCI id as "0x1002".
uint64_t pci_id(const fs::path& file) { return std::strtoull(contents(file).c_str(), nullptr, 16); }

void check_device_file(GpuFacts& gpu, const fs::path& root, const std::string& file) {
  if (!gpu.closed_file.empty() || access((root / file).c_str(), R_OK | W_OK) == 0) return;
  gpu.file_is_missing = errno == ENOENT;
  gpu.closed_file = "/" + file;
}

/// The topology has a node for each CPU and GPU that ROCm could use. It can be read without /dev/kfd.
void add_kfd_facts(GpuFacts& gpu, const fs::path& root) {
  for (const fs::path& node : entries_of(root / "sys/class/kfd/kfd/topology/nodes")) {
    const std::string properties = contents(node / "properties");
    const auto number = [&](std::string_view key) { return leading_number(field(properties, key)).value_or(0); };
    const uint64_t location = number("location_id");  // 8 bits of bus, 5 of device and 3 of function
    if (number("simd_count") == 0) continue;
    if (pci_address(number("domain"), location >> 8, location >> 3 & 31) != gpu.pci_address) continue;
    gpu.gfx_target_version = number("gfx_target_version");
    check_device_file(gpu, root, formatted("dev/dri/renderD{}", number("drm_render_minor")));
    return;
  }
}

GpuFacts read_amd_gpu(const fs::path& root, const fs::path& folder) {
  // The kernel does not know a card's name. ROCm takes it from this list too, whose lines read "1586,\tC1,\tNAME".
  const std::string key = formatted("{:04X},\t{:02X},", pci_id(folder / "device"), pci_id(folder / "revision"));
  GpuFacts gpu{.kind = BackendKind::rocm,
               .pci_address = folder.filename(),
               .name = field(contents(root / "usr/share/libdrm/amdgpu.ids"), key),
               .own_bytes = leading_number(contents(folder / "mem_info_vram_total")).value_or(0),
               .gtt_bytes = leading_number(contents(folder / "mem_info_gtt_total")).value_or(0)};
  check_device_file(gpu, root, "dev/kfd");
  add_kfd_facts(gpu, root);
  return gpu;
}

GpuFacts read_nvidia_gpu(const fs::path& root, const fs::path& folder) {
  const std::string information = contents(root / "proc/driver/nvidia/gpus" / folder.filename() / "information");
  GpuFacts gpu{.kind = BackendKind::cuda, .pci_address = folder.filename(), .name = field(information, "Model")};
  check_device_file(gpu, root, "dev/nvidiactl");
  if (const std::optional<uint64_t> minor = leading_number(field(information, "Device Minor"))) {
    check_device_file(gpu, root, formatted("dev/nvidia{}", *minor));
  }
  return gpu;
}

std::vector<GpuFacts> read_pci_gpus(const fs::path& root) {
  constexpr uint64_t kAmd = 0x1002;
  constexpr uint64_t kNvidia = 0x10de;
  constexpr uint64_t kDisplayClass = 0x03;
  constexpr uint64_t kAcceleratorClass = 0x12;  // Instinct MI300 and later
  std::vector<GpuFacts> gpus;
  for (const fs::path& folder : entries_of(pci_folder(root, ""))) {
    const uint64_t vendor = pci_id(folder / "vendor");
    if (vendor != kAmd && vendor != kNvidia) continue;
    if (const uint64_t type = pci_id(folder / "class") >> 16; type != kDisplayClass && type != kAcceleratorClass) {
      continue;
    }
    GpuFacts gpu = vendor == kAmd ? read_amd_gpu(root, folder) : read_nvidia_gpu(root, folder);
    std::error_code ignored;
    gpu.driver = fs::read_symlink(folder / "driver", ignored).filename();
    if (gpu.name.empty()) gpu.name = formatted("GPU {:04x}:{:04x}", vendor, pci_id(folder / "device"));
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

/// NVML also knows GPUs that sysfs does not show, as under WSL and in some sandboxes.
void add_nvml_facts(std::vector<GpuFacts>& gpus) {
  for (const NvmlGpu& found : read_nvml()) {
    auto gpu = std::ranges::find(gpus, found.pci_address, &GpuFacts::pci_address);
    if (gpu == gpus.end()) gpu = gpus.insert(gpu, {.kind = BackendKind::cuda, .pci_address = found.pci_address});
    if (!found.name.empty()) gpu->name = found.name;
    gpu->driver = "nvidia";
    gpu->own_bytes = found.total_bytes;
    gpu->compute_capability = found.compute_capability;
  }
}

SysctlFacts read_device_tree(const fs::path& root) {
  if (contents(root / "proc/device-tree/compatible").find("apple,arm-platform") == std::string::npos) return {};
  const std::string model = contents(root / "proc/device-tree/model");
  return {.brand_string = model.substr(0, model.find('\0')),
          .arm64 = true,
          .memsize = leading_number(field(contents(root / "proc/meminfo"), "MemTotal")).value_or(0) << 10};
}

}  // namespace

MachineFacts gather_machine_facts(const fs::path& root) {
  const char* gfx_override = std::getenv("HSA_OVERRIDE_GFX_VERSION");
  MachineFacts machine{read_pci_gpus(root), read_device_tree(root), gfx_override != nullptr ? gfx_override : ""};
  std::error_code ignored;
  if (fs::exists(root / "dev/nvidiactl", ignored) || fs::exists(root / "dev/dxg", ignored)) {
    add_nvml_facts(machine.gpus);
  }
  return machine;
}

}  // namespace lanefold
