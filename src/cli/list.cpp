#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/sizes.h"
#include "cli/cached_model.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/server_flags.h"
#include "server/catalog/catalog.h"

namespace lanefold {
namespace {

/// A GPU that cannot be used stops a run, but need not stop a listing.
Result<Target> target_to_judge_by(DeviceFlags device) {
  Result<Target> target = device.resolve();
  if (target) return target;
  device.prefer_cpu();
  Target cpu = TRY(device.resolve());
  log_warning(formatted("the verdicts are for the CPU, since {}", target.error().message));
  return cpu;
}

std::string verdict_in_a_word(const server::LoadVerdict& verdict) {
  if (!verdict.complete) return "incomplete";
  if (!verdict.runnable) return "unsupported";
  return verdict.loads() ? "ready" : "too large";
}

Status print_catalog(const std::vector<server::CatalogEntry>& entries, const Device& device) {
  const auto cell = [](const std::string& text) { return text.empty() ? "-" : text; };
  Table table{{"model", "size", "family", "format", "source", "on " + device.id}};
  std::string reasons;
  for (const auto& [found, verdict] : entries) {
    table.push_back({found.id, in_binary_units(found.size_bytes), cell(verdict.family), cell(verdict.format),
                     std::string(name_of(found.origin)), verdict_in_a_word(verdict)});
    if (!verdict.loads()) reasons += printable(found.id + ": " + verdict.reason) + "\n";
  }
  TRY(print_table(table));
  return reasons.empty() ? Status() : print("\n" + reasons);
}

Status print_catalog_json(const std::vector<server::CatalogEntry>& entries, const Device& device) {
  Json cached = Json::array();
  for (const CachedModel& model : TRY(list_models())) cached.push_back(json_of(model));
  Json data = Json::array();
  for (const server::CatalogEntry& entry : entries) data.push_back(json_of(entry));
  return print_json({{"models", std::move(cached)}, {"data", std::move(data)}, {"device", device.id}});
}

}  // namespace

Status list_command(CommandLine& line) {
  ModelFolders folders;
  DeviceFlags device;
  Workload workload = served_workload();
  bool json = false;
  folders.declare(line);
  device.declare(line);
  declare_context(line, workload.context);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  std::vector<std::filesystem::path> places = TRY(folders.resolve());
  const Target target = TRY(target_to_judge_by(device));
  const auto [entries, notes] = server::Catalog({target, workload}, std::move(places)).list();
  for (const std::string& note : notes) log_warning(note);
  if (json) return print_catalog_json(entries, target.device);
  if (!entries.empty()) return print_catalog(entries, target.device);
  log_note("there is no model here; `lanefold pull owner/name` downloads one, and --models-dir adds a folder");
  return {};
}

}  // namespace lanefold
