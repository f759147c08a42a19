#include "hardware/report.h"

#include <algorithm>
#include <array>

#include "hardware/cuda_coverage.h"
#include "hardware/rocm_coverage.h"
#include "hardware/word_list.h"

namespace lanefold {
namespace {

constexpr ComputeCapability kOldestCuda{8, 0};  // the first with bf16 and asynchronous copies

/// Neither sysfs nor every version of HIP tells an APU from a card, but a target is only ever one of the two.
bool is_apu_target(std::string_view target) {
  constexpr std::array<std::string_view, 12> kApus{"gfx902",  "gfx909",  "gfx90c",  "gfx1013", "gfx1033", "gfx1035",
                                                   "gfx1036", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"};
  return std::ranges::count(kApus, target) > 0;
}

/// Fills in what follows from the architecture, and drops what only the other vendor has.
Device completed(Device device) {
  if (device.kind == BackendKind::rocm) {
    device.architecture = plain_gfx_target(device.architecture);
    device.compute_capability.reset();  // HIP makes one up from the target's digits
    if (device.wave_lanes == 0) device.wave_lanes = wave_lanes_of(device.architecture);
    if (is_apu_target(device.architecture)) device.memory_kind = MemoryKind::integrated;
  } else {
    device.wave_lanes = 32;
    if (const auto found = device.compute_capability) {
      device.architecture = formatted("sm_{}{}", found->major, found->minor);
    }
  }
  return device;
}

Device describe(const GpuFacts& gpu) {
  const uint64_t version = gpu.gfx_target_version;
  Device device =
      completed({.kind = gpu.kind,
                 .name = gpu.name,
                 .architecture =
                     version > 0 ? formatted("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100) : "",
                 .memory_bytes = gpu.own_bytes,
                 .compute_capability = gpu.compute_capability,
                 .pci_address = gpu.pci_address,
                 .memory_kind = MemoryKind::discrete});
  if (device.memory_kind == MemoryKind::integrated) device.memory_bytes = std::max(gpu.own_bytes, gpu.gtt_bytes);
  return device;
}

/// The first thing in the way, going from the kernel up to the runtime.
std::string why_not_found(const GpuFacts& gpu, const RuntimeFacts& runtime) {
  const bool amd = gpu.kind == BackendKind::rocm;
  if (const std::string_view needed = amd ? "amdgpu" : "nvidia"; gpu.driver != needed) {
    return formatted("{} needs the kernel's {} driver, and it has {}; install and load that driver", title_of(gpu.kind),
                     needed, gpu.driver.empty() ? "none" : gpu.driver);
  }
  if (gpu.file_is_missing) {
    return formatted("{} needs {}, which is missing; if this is a container, start it with {}", title_of(gpu.kind),
                     gpu.closed_file, amd ? "--device /dev/kfd --device /dev/dri" : "--gpus all");
  }
  if (!gpu.closed_file.empty()) {
    return formatted("{} needs {}, which this user may not open; join its group, usually {}, and log in again",
                     title_of(gpu.kind), gpu.closed_file, amd ? "render" : "video");
  }
  if (!runtime.devices) return runtime.devices.error().message;
  return formatted("{} does not list it; check {}", title_of(gpu.kind),
                   amd ? "HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
}

std::string not_covered(const Device& device, std::string_view built_for, std::string_view entry,
                        std::string_view option) {
  std::string built;
  for (const std::string& word : words_of(built_for)) built += (built.empty() ? "" : ";") + word;
  return formatted("this build has {} code for {} and none for {}; build again with -D{}=\"{};{}\"",
                   title_of(device.kind), built, device.architecture, option, built, entry);
}

void judge_cuda(Device& device, std::string_view built_for) {
  const ComputeCapability capability = device.compute_capability.value_or(ComputeCapability{});
  if (capability < kOldestCuda) {
    device.coverage = Coverage::not_covered;
    device.unusable = formatted("its compute capability is {}.{} and lanefold needs {}.{}; use a newer GPU",
                                capability.major, capability.minor, kOldestCuda.major, kOldestCuda.minor);
    return;
  }
  const std::string entry = formatted("{}{}", capability.major, capability.minor);
  device.coverage = cuda_coverage(built_for, capability);
  device.runs_sm_90a = runs_sm_90a(built_for, capability);
  if (device.coverage == Coverage::not_covered) {
    device.unusable = not_covered(device, built_for, entry, "CMAKE_CUDA_ARCHITECTURES");
  } else if (device.coverage == Coverage::ptx) {
    device.note = formatted(
        "this build has no machine code for {}, so the driver compiles its PTX, which slows the first start; "
        "add {} to CMAKE_CUDA_ARCHITECTURES to avoid that",
        device.architecture, entry);
  }
}

void judge_rocm(Device& device, std::string_view built_for, const std::string& gfx_override) {
  device.coverage = rocm_coverage(built_for, device.architecture);
  if (!gfx_override.empty()) {
    device.note = formatted("HSA_OVERRIDE_GFX_VERSION={} makes ROCm treat this GPU as {}, whatever it really is",
                            gfx_override, device.architecture);
  }
  if (device.coverage != Coverage::not_covered) return;
  device.unusable = not_covered(device, built_for, device.architecture, "LANEFOLD_ROCM_TARGETS");
  if (!gfx_override.empty()) device.unusable += formatted(", or unset HSA_OVERRIDE_GFX_VERSION={}", gfx_override);
}

std::vector<Device> report_apple(const SysctlFacts& sysctl) {
  if (!is_apple_silicon(sysctl)) return {};
  return {{.kind = BackendKind::metal,
           .name = sysctl.brand_string,
           .memory_bytes = sysctl.memsize,
           .wave_lanes = 32,
           .unusable = "lanefold does not drive the GPU of Apple silicon yet, and has no Metal back end",
           .memory_kind = MemoryKind::unified}};
}

}  // namespace

Vendor vendor_of(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return Vendor::none;
    case BackendKind::cuda: return Vendor::nvidia;
    case BackendKind::rocm: return Vendor::amd;
    case BackendKind::metal: return Vendor::apple;
  }
  __builtin_unreachable();
}

std::string_view name_of(Vendor vendor) {
  switch (vendor) {
    case Vendor::none: return "none";
    case Vendor::amd: return "AMD";
    case Vendor::nvidia: return "NVIDIA";
    case Vendor::apple: return "Apple";
  }
  __builtin_unreachable();
}

bool is_apple_silicon(const SysctlFacts& sysctl) { return sysctl.arm64 && sysctl.brand_string.starts_with("Apple"); }

std::vector<Device> report_gpus(const MachineFacts& machine, const RuntimeFacts& runtime) {
  if (runtime.kind == BackendKind::metal) return report_apple(machine.sysctl);

  std::vector<Device> devices = runtime.devices.value_or(std::vector<Device>());
  for (Device& device : devices) {
    device = completed(std::move(device));
    if (runtime.kind == BackendKind::rocm) {
      judge_rocm(device, runtime.built_for, machine.gfx_override);
    } else {
      judge_cuda(device, runtime.built_for);
    }
  }
  for (const GpuFacts& gpu : machine.gpus) {
    if (gpu.kind != runtime.kind) continue;
    Device seen = describe(gpu);
    const auto found = std::ranges::find(devices, gpu.pci_address, &Device::pci_address);
    if (found == devices.end()) {
      seen.unusable = why_not_found(gpu, runtime);
      devices.push_back(std::move(seen));
    } else if (seen.memory_kind == MemoryKind::integrated) {
      found->memory_kind = seen.memory_kind;  // an override can give an APU the target of a card
    }
  }
  return devices;
}

}  // namespace lanefold
