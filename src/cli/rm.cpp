#include <nlohmann/json.hpp>

#include "base/sizes.h"
#include "cli/cached_model.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace lanefold {

Status rm_command(CommandLine& line) {
  std::string id;
  bool json = false;
  line.model(id);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  const CachedModel model = TRY(remove_model(id));
  if (json) return print_json(json_of(model));
  return print(formatted("deleted {} ({})\n", model.id, in_binary_units(model.bytes)));
}

}  // namespace lanefold
