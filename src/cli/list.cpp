#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/sizes.h"
#include "cli/cached_model.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace lanefold {

Status list_command(CommandLine& line) {
  bool json = false;
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  const std::vector<CachedModel> models = TRY(list_models());
  if (json) {
    Json entries = Json::array();
    for (const CachedModel& model : models) entries.push_back(json_of(model));
    return print_json({{"models", entries}});
  }
  if (models.empty()) {
    log_note("the cache holds no model; `lanefold pull owner/name` downloads one");
    return {};
  }
  Table table{{"model", "size", "revision", "weights"}};
  for (const CachedModel& model : models) {
    table.push_back({model.id, in_binary_units(model.bytes), model.revision.empty() ? "-" : model.revision.substr(0, 8),
                     model.complete ? "ready" : "incomplete"});
    for (const std::filesystem::path& file : model.ggufs) table.push_back({"  :" + file.filename().string()});
  }
  return print_table(table);
}

}  // namespace lanefold
