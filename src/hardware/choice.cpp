#include "hardware/choice.h"

#include <algorithm>
#include <tuple>

namespace lanefold {
namespace {

bool is_card(const Device& device) { return device.memory_kind == MemoryKind::discrete; }

auto rank(const Device& device) { return std::tuple(is_card(device), device.memory_limit_bytes, device.memory_bytes); }

std::string obstacle(const Device& device) {
  const std::string& place = device.id.empty() ? device.pci_address : device.id;
  return formatted("{}{} cannot be used: {}", device.name, place.empty() ? "" : " (" + place + ")", device.unusable);
}

Failure refusal(ErrorKind kind, std::string_view reason) {
  return fail(kind, "{}; to run without a GPU, use --device cpu", reason);
}

}  // namespace

Result<const Device*> best_gpu(std::span<const Device> gpus, std::vector<std::string>& warnings) {
  const Device* best = nullptr;
  for (const Device& gpu : gpus) {
    if (gpu.unusable.empty() && (best == nullptr || rank(gpu) > rank(*best))) best = &gpu;
  }
  const auto uncovered = std::ranges::find(gpus, Coverage::not_covered, &Device::coverage);
  if (best == nullptr && uncovered != gpus.end()) return refusal(ErrorKind::no_device, obstacle(*uncovered));

  for (const Device& gpu : gpus) {
    if (!gpu.unusable.empty() && (best == nullptr || (is_card(gpu) && !is_card(*best)))) {
      warnings.push_back(formatted("running on {} because {}", best != nullptr ? best->id : "the CPU", obstacle(gpu)));
    }
  }
  return best;
}

Result<Device> named_device(std::span<const Device> report, const RuntimeFacts& runtime, int index) {
  // The operating system often knows the cause better than a runtime that found nothing.
  if (!runtime.devices) {
    const Error& error = runtime.devices.error();
    return refusal(error.kind, report.empty() ? error.message : obstacle(report.front()));
  }
  if (const size_t count = runtime.devices->size(); static_cast<size_t>(index) >= count) {
    return fail(ErrorKind::no_device, "there is no {}:{}, since lanefold finds {} {} device{}; see `lanefold devices`",
                name_of(runtime.kind), index, count, title_of(runtime.kind), count == 1 ? "" : "s");
  }
  if (!report[index].unusable.empty()) return refusal(ErrorKind::no_device, obstacle(report[index]));
  return report[index];
}

}  // namespace lanefold
