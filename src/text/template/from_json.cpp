#include "text/template/from_json.h"

#include <nlohmann/json.hpp>

namespace lanefold::jinja {
namespace {

Value convert(const Json& json, int depth) {
  check_depth(depth, kMaxJsonDepth, "JSON values");
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), Origin::literal);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<uint64_t>();
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_array()) {
    Sequence items;
    for (const Json& item : json) items.push_back(convert(item, depth + 1));
    return items;
  }
  if (!json.is_object()) return None{};
  auto dict = std::make_shared<Dict>();
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    dict->set(Text(key, Origin::literal), convert(value, depth + 1));
  }
  return DictPointer(dict);
}

}  // namespace

Value from_json(const Json& json) { return convert(json, 0); }

std::optional<Value> parse_json_object(std::string_view text) {
  const Result<Json> json = parse_json(text);
  if (!json || !json->is_object()) return std::nullopt;
  return from_json(*json);
}

}  // namespace lanefold::jinja
