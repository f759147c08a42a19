#include "hardware/device_json.h"

#include <nlohmann/json.hpp>

#include "hardware/budget.h"
#include "hardware/report.h"

namespace lanefold {
namespace {

template <class T>
Json if_known(const T& value) {
  return value != T{} ? Json(value) : Json();
}

Json coverage_of(const Device& device) {
  if (device.kind == BackendKind::cpu || device.id.empty()) return nullptr;
  switch (device.coverage) {
    case Coverage::undetermined: return "undetermined";
    case Coverage::machine_code: return "machine_code";
    case Coverage::ptx: return "ptx";
    case Coverage::not_covered: return "not_covered";
  }
  __builtin_unreachable();
}

}  // namespace

Json json_of(const Device& device) {
  const bool budgeted = device.budget_source != BudgetSource::unknown;
  const std::optional<ComputeCapability>& capability = device.compute_capability;
  const Vendor vendor = vendor_of(device.kind);
  return {{"id", if_known(device.id)},
          {"backend", name_of(device.kind)},
          {"vendor", name_of(vendor)},
          {"name", device.name},
          {"architecture", if_known(device.architecture)},
          {"compute_capability", capability ? Json(formatted("{}.{}", capability->major, capability->minor)) : Json()},
          {"gfx_target", device.kind == BackendKind::rocm ? if_known(device.architecture) : Json()},
          {"wave_width", if_known(device.wave_lanes)},
          {"pci_address", if_known(device.pci_address)},
          {"integrated", device.memory_kind == MemoryKind::integrated || device.memory_kind == MemoryKind::unified},
          {"apple_silicon", device.memory_kind == MemoryKind::unified},
          {"memory_bytes", if_known(device.memory_bytes)},
          {"memory_limit_bytes", budgeted ? Json(device.memory_limit_bytes) : Json()},
          {"budget_source", budgeted ? Json(name_of(device.budget_source)) : Json()},
          {"coverage", coverage_of(device)},
          {"usable", device.unusable.empty()},
          {"reason", if_known(device.unusable)},
          {"note", if_known(device.note)}};
}

}  // namespace lanefold
