#include <nlohmann/json.hpp>

#include "backends/loader.h"
#include "base/log.h"
#include "base/sizes.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "hardware/budget.h"
#include "hardware/device_json.h"
#include "hardware/report.h"

namespace lanefold {
namespace {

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
  for (const Device& device : devices) list.push_back(json_of(device));
  return print_json({{"devices", list}});
}

}  // namespace lanefold
