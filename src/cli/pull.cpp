#include <nlohmann/json.hpp>

#include "cli/cached_model.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace lanefold {

Status pull_command(CommandLine& line) {
  std::string id;
  bool json = false;
  line.model(id);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  const CachedModel model = TRY(pull_model(id));
  return json ? print_json(json_of(model)) : print(model.folder.string() + "\n");
}

}  // namespace lanefold
