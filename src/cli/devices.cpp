#include <nlohmann/json.hpp>

#include "backends/loader.h"
#include "base/log.h"
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/setup.h"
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

Json to_json(const Device& device) {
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

std::vector<std::string> to_row(const Device& device) {
  const auto cell = [](bool known, const std::string& text) { return known ? printable(text) : "-"; };
  return {cell(!device.id.empty(), device.id),
          cell(device.kind != BackendKind::cpu, std::string(name_of(vendor_of(device.kind)))),
          printable(device.name),
          cell(!device.architecture.empty(), device.architecture),
          cell(device.wave_lanes > 0, std::to_string(device.wave_lanes)),
          cell(device.memory_bytes > 0, in_binary_units(device.memory_bytes)),
          cell(device.budget_source != BudgetSource::unknown, in_binary_units(device.memory_limit_bytes)),
          device.unusable.empty() ? "yes" : "no"};
}

Status print_report(const std::vector<Device>& devices) {
  Table table{{"DEVICE", "VENDOR", "NAME", "ARCHITECTURE", "WAVE", "MEMORY", "LIMIT", "USABLE"}};
  std::string remarks;
  for (const Device& device : devices) {
    table.push_back(to_row(device));
    for (const std::string& remark : {device.unusable, device.note}) {
      if (!remark.empty()) remarks += printable(device.name + ": " + remark) + "\n";
    }
  }
  TRY(print_table(table));
  return remarks.empty() ? Status() : print("\n" + remarks);
}

}  // namespace

Status devices_command(CommandLine& line) {
  bool json = false;
  std::optional<uint64_t> memory_limit;
  declare_memory_limit(line, memory_limit);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  const std::vector<Device> devices = TRY(report_devices(memory_limit));
  if (!json) return print_report(devices);
  Json list = Json::array();
  for (const Device& device : devices) list.push_back(to_json(device));
  return print_json({{"devices", list}});
}

}  // namespace lanefold
