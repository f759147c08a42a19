#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "models/registry.h"

namespace lanefold {

Status families_command(CommandLine& line) {
  bool json = false;
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());

  Json list = Json::array();
  Table table{{"FAMILY", "MODELS"}};
  for (const Family& family : families()) {
    list.push_back({{"name", family.name}, {"examples", family.examples}});
    table.push_back({std::string(family.name), std::string(family.examples)});
  }
  return json ? print_json({{"families", list}}) : print_table(table);
}

}  // namespace lanefold
