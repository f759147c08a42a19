#include "text/reply/tools.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "text/reply/piece_writer.h"

namespace lanefold {
namespace {

constexpr auto kJsonTypes = std::to_array<std::string_view>({"string", "number", "boolean", "null", "array", "object"});
constexpr unsigned kTextType = 1;
constexpr unsigned kAnyType = (1U << kJsonTypes.size()) - 1;
constexpr size_t kLongestToolName = 128;

unsigned type_bit(std::string_view name) {
  const auto* found = std::ranges::find(kJsonTypes, name == "integer" ? "number" : name);
  return found == kJsonTypes.end() ? kAnyType : 1U << (found - kJsonTypes.begin());
}

const Json& member_of(const Json& object, const char* name) {
  static const Json kAbsent;
  return object.contains(name) ? object[name] : kAbsent;
}

/// References are not followed, so they take any type. Iterating gives a lone value once, and null not at all.
unsigned types_in(const Json& schema) {
  unsigned types = 0;
  for (const Json& name : member_of(schema, "type")) types |= type_bit(name.is_string() ? name.get<std::string>() : "");
  for (const Json& value : member_of(schema, "enum")) types |= type_bit(value.type_name());
  for (const char* choice : {"anyOf", "oneOf"}) {
    for (const Json& option : member_of(schema, choice)) types |= types_in(option);
  }
  return types == 0 ? kAnyType : types;
}

std::set<std::string, std::less<>> words_in(const Json& schema) {
  std::set<std::string, std::less<>> words;
  for (const char* keyword : {"enum", "const"}) {
    for (const Json& value : member_of(schema, keyword)) {
      if (value.is_string()) words.insert(value.get<std::string>());
    }
  }
  for (const char* choice : {"anyOf", "oneOf"}) {
    for (const Json& option : member_of(schema, choice)) words.merge(words_in(option));
  }
  return words;
}

/// Templates that print values with Jinja's `string` filter have taught their models Python's words.
std::string_view in_json_words(std::string_view text) {
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

}  // namespace

Tools::Tools(const Json& descriptions) {
  for (const Json& description : descriptions) {
    const Json& function = member_of(description, "function");
    const Json& name = member_of(function, "name");
    if (!name.is_string()) continue;
    ByName<Parameter>& parameters = tools_[name.get<std::string>()];
    for (const auto& property : member_of(member_of(function, "parameters"), "properties").items()) {
      parameters[property.key()] = {types_in(property.value()), words_in(property.value())};
    }
  }
}

const Tools::Parameter& Tools::parameter_of(std::string_view tool, std::string_view name) const {
  static const Parameter kUnknown{kAnyType};
  const auto parameters = tools_.find(tool);
  if (parameters == tools_.end()) return kUnknown;
  const auto parameter = parameters->second.find(name);
  return parameter == parameters->second.end() ? kUnknown : parameter->second;
}

bool Tools::takes_any_text(std::string_view tool, std::string_view parameter) const {
  const auto& [types, words] = parameter_of(tool, parameter);
  return types == kTextType && words.empty();
}

std::string Tools::to_json(std::string_view tool, std::string_view parameter, std::string_view text) const {
  const auto& [types, words] = parameter_of(tool, parameter);
  // XGrammar lets blank space stand around a word, and the value must still be that word.
  for (const std::string_view word : {text, reply::without_blanks_around(text)}) {
    if (words.contains(word)) return '"' + json_escaped(word) + '"';
  }
  const std::string_view spelling = in_json_words(reply::without_blanks_around(text));
  const Result<Json> value = parse_json(spelling);
  const bool fits = value && !value->is_string() && (types & type_bit(value->type_name())) != 0;
  if (fits || (value && (types & kTextType) == 0)) return std::string(spelling);
  return '"' + json_escaped(text) + '"';
}

std::string json_escaped(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < 0x20) {
      const std::string quoted = Json(std::string(1, byte)).dump();
      escaped.append(quoted, 1, quoted.size() - 2);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

bool is_tool_name(std::string_view word) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-.:/").find(letter) != std::string_view::npos;
  };
  return !word.empty() && word.size() <= kLongestToolName && std::ranges::all_of(word, allowed);
}

}  // namespace lanefold
