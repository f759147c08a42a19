#include "cli/formats.h"

#include <nlohmann/json.hpp>

#include "cli/output.h"

namespace lanefold {

Json json_of(std::string_view format, const Capability& capability) {
  constexpr std::string_view kKinds[] = {"native", "convert", "unsupported"};
  const auto known = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"format", format},
          {"capability", kKinds[static_cast<int>(capability.kind)]},
          {"converts_to", known(capability.result)},
          {"reason", known(capability.reason)}};
}

Json formats_json(const Binding& binding) {
  Json formats = Json::array();
  for (const FormatUse& use : formats_in(binding)) {
    formats.push_back(json_of(use.format, use.capability));
    formats.back()["matrices"] = use.matrices;
  }
  return formats;
}

Status print_formats(const Binding& binding) {
  Table table;
  for (const FormatUse& use : formats_in(binding)) {
    table.push_back({"", use.format, formatted("{} {}", use.matrices, use.matrices == 1 ? "matrix" : "matrices"),
                     use.capability.verdict()});
  }
  if (table.empty()) return {};
  TRY(print("\n"));
  return print_table(table);
}

}  // namespace lanefold
