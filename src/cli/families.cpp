#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "models/registry.h"

namespace lanefold {

Status families_command(CommandLine& line) {
  bool json = false;
  bool markdown = false;
  line.flag("--json", json, "Print JSON");
  line.flag("--markdown", markdown, "Print the table of the manual");
  TRY(line.parse());

  Json list = Json::array();
  Table table{{"FAMILY", "MODELS"}};
  std::string page = "| `model_type` | Models | What differs from Llama |\n|---|---|---|\n";
  for (const Family& family : families()) {
    list.push_back({{"name", family.name}, {"examples", family.examples}, {"traits", family.traits}});
    page += formatted("| `{}` | {} | {} |\n", family.name, family.examples, family.traits);
    table.push_back({std::string(family.name), std::string(family.examples)});
  }
  if (json) return print_json({{"families", list}});
  return markdown ? print(page) : print_table(table);
}

}  // namespace lanefold
