#include "checkpoint/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace lanefold {
namespace {

bool is_within(const Json& value, double least, double most) {
  return value.is_number() && value.get<double>() >= least && value.get<double>() <= most;
}

/// Python writes some sizes as 8192.0.
bool is_whole(const Json& value, int least, int most) {
  return is_within(value, least, most) && std::floor(value.get<double>()) == value.get<double>();
}

bool is_positive(const Json& value) {
  return is_within(value, std::numeric_limits<float>::min(), std::numeric_limits<float>::max());
}

bool is_text(const Json& value) { return value.is_string(); }
bool is_index(const Json& value) { return is_whole(value, 0, kMaxConfigSize); }

bool is_limit(const Json& value) {
  const bool is_infinity = value.is_object() && value.contains("__float__") && value["__float__"] == "Infinity";
  return is_infinity || is_within(value, 0, std::numeric_limits<float>::max());
}

bool is_list(const Json* value, size_t count, bool (*is_item)(const Json&)) {
  return value != nullptr && value->is_array() && value->size() == count &&
         std::all_of(value->begin(), value->end(), is_item);
}

}  // namespace

struct Config::Document {
  Json root;
  std::string name;
  std::optional<Error> error;
};

Result<Config> Config::read(const std::filesystem::path& path) {
  return from_json(TRY(read_json_file(path)), path.string());
}

Result<Config> Config::parse(std::string_view text, std::string name) {
  Result<Json> json = parse_json(text);
  if (!json) return within(name, json.error());
  return from_json(*std::move(json), std::move(name));
}

Result<Config> Config::from_json(Json json, std::string name) {
  if (!json.is_object()) return fail(ErrorKind::bad_input, "{} holds a JSON {}, not an object", name, json.type_name());
  const auto document = std::make_shared<Document>(Document{std::move(json), std::move(name)});
  return Config(document, &document->root);
}

Config Config::with_defaults(std::string_view object) const {
  Config config = *this;
  if (Result<Json> defaults = parse_json(object)) {
    config.defaults_.push_back(std::make_shared<const Json>(*std::move(defaults)));
  } else {
    document_->error = within("the defaults for " + document_->name, defaults.error()).value();
  }
  return config;
}

Config Config::section(std::string_view key) const {
  const Json* value = find(key);
  const bool is_object = value != nullptr && value->is_object();
  if (value != nullptr && !is_object) refuse(key, "but must be an object");
  Config config(document_, is_object ? value : nullptr);
  config.prefix_ = formatted("{}{}.", prefix_, key);
  return config;
}

bool Config::has_section(std::string_view key) const { return has(key) && find(key)->is_object(); }
bool Config::has_text(std::string_view key) const { return has(key) && is_text(*find(key)); }
bool Config::empty() const { return object_ == nullptr || object_->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  if (object_ == nullptr) return names;
  for (const auto& member : object_->items()) names.push_back(member.key());
  return names;
}

const Json* Config::find(std::string_view key) const {
  const auto in = [&](const Json* object) {
    return object != nullptr && object->contains(key) ? &*object->find(key) : nullptr;
  };
  const Json* value = in(object_);
  for (const auto& defaults : defaults_) {
    if (value == nullptr) value = in(defaults.get());
  }
  return value == nullptr || value->is_null() ? nullptr : value;
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (value->is_boolean()) return value->get<bool>();
  refuse(key, "but must be true or false");
  return fallback;
}

int Config::integer(std::string_view key, int least, int most, std::optional<int> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && is_whole(*value, least, most)) return value->get<int>();
  refuse(key, formatted("but must be a whole number from {} to {}", least, most));
  return least;
}

double Config::number(std::string_view key, double least, double most, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && is_within(*value, least, most)) return value->get<double>();
  refuse(key, formatted("but must be a number from {} to {}", least, most));
  return least;
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value != nullptr && is_positive(*value)) return value->get<double>();
  refuse(key, "but must be a number above zero that f32 can hold");
  return 1;
}

std::string Config::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return std::string(*fallback);
  if (value != nullptr && is_text(*value)) return value->get<std::string>();
  refuse(key, "but must be a string");
  return {};
}

std::vector<double> Config::positives(std::string_view key, int count) const {
  if (const Json* value = find(key); is_list(value, count, is_positive)) return value->get<std::vector<double>>();
  refuse(key, formatted("but must be a list of {} numbers above zero", count));
  return std::vector<double>(count, 1);
}

std::vector<std::string> Config::texts(std::string_view key, int count) const {
  if (const Json* value = find(key); is_list(value, count, is_text)) return value->get<std::vector<std::string>>();
  refuse(key, formatted("but must be a list of {} strings", count));
  return std::vector<std::string>(count);
}

std::vector<std::string> Config::texts(std::string_view key) const {
  return texts(key, has(key) ? static_cast<int>(find(key)->size()) : 0);
}

std::vector<int> Config::indices(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (is_list(value, value->size(), is_index)) return value->get<std::vector<int>>();
  refuse(key, "but must be a list of whole numbers");
  return {};
}

std::pair<float, float> Config::limits(std::string_view key) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Json* value = find(key);
  if (is_list(value, 2, is_limit) && value->front().is_number()) {
    const auto least = value->front().get<float>();
    const float most = value->back().is_number() ? value->back().get<float>() : kInfinity;
    if (least <= most) return {least, most};
  }
  if (value != nullptr) refuse(key, "but must be a lower and an upper limit, from 0 to Infinity");
  return {0, kInfinity};
}

std::vector<int> Config::token_ids(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (is_index(*value)) return {value->get<int>()};
  if (is_list(value, value->size(), is_index)) return value->get<std::vector<int>>();
  refuse(key, "but must be a token id or a list of them");
  return {};
}

size_t Config::choose(std::string_view key, std::span<const std::string_view> names,
                      std::optional<std::string_view> fallback) const {
  const std::string name = text(key, fallback);
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  std::string known;
  for (const std::string_view other : names) known += formatted("{}{}", known.empty() ? "" : ", ", other);
  refuse(key, "but lanefold knows only " + known, ErrorKind::unsupported);
  return 0;
}

void Config::refuse(std::string_view key, std::string_view complaint, ErrorKind kind) const {
  if (document_->error) return;
  constexpr size_t kShownBytes = 60;
  const Json* value = find(key);
  std::string shown =
      value == nullptr ? "missing" : value->dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  if (shown.size() > kShownBytes) shown.replace(kShownBytes, std::string::npos, "...");
  document_->error = {kind, formatted("{}: {}{} is {}, {}", document_->name, prefix_, key, shown, complaint)};
}

Status Config::status() const {
  if (document_->error) return Failure(*document_->error);
  return {};
}

}  // namespace lanefold
