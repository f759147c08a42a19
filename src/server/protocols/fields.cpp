#include "server/protocols/fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_set>

namespace lanefold::server {
namespace {

constexpr size_t kMostObjectsInArray = 100000;
constexpr size_t kMostIgnoredFields = 32;

/// "messages[3].name" is reported once for all messages, as "messages[].name".
std::string without_indexes(std::string_view path) {
  std::string general;
  for (const char letter : path) {
    if (!general.ends_with('[') || letter == ']') general += letter;
  }
  return general;
}

}  // namespace

struct Fields::Ledger {
  std::optional<Error> first_error;
  std::unordered_set<const Json*> read;
  std::vector<std::pair<const Json*, std::string>> objects;  // with their paths
};

Fields::Fields(const Json& body) : Fields(body, "", std::make_shared<Ledger>()) {}

Fields::Fields(const Json& object, std::string path, std::shared_ptr<Ledger> ledger)
    : object_(&object), path_(std::move(path)), ledger_(std::move(ledger)) {
  if (!object.empty()) ledger_->objects.emplace_back(object_, path_);
}

std::string Fields::path_of(std::string_view name) const { return path_ + std::string(name); }

const Json* Fields::peek(std::string_view name) const {
  const auto member = object_->find(name);
  return member == object_->end() || member->is_null() ? nullptr : &*member;
}

const Json* Fields::value(std::string_view name) const {
  const Json* member = peek(name);
  ledger_->read.insert(member);
  return member;
}

bool Fields::has_read(std::string_view name) const { return ledger_->read.contains(peek(name)); }

void Fields::skip(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) value(name);
}

void Fields::ignore(std::string_view name) const { ledger_->read.erase(peek(name)); }

std::optional<bool> Fields::flag(std::string_view name) const {
  const Json* member = value(name);
  if (member != nullptr && member->is_boolean()) return member->get<bool>();
  if (member != nullptr) refuse(name, "must be true or false");
  return {};
}

std::optional<int> Fields::integer(std::string_view name, int least, int most) const {
  const Json* member = value(name);
  if (member == nullptr) return {};
  const double given = member->is_number() ? member->get<double>() : NAN;
  if (given >= least && given <= most && given == std::floor(given)) return static_cast<int>(given);
  refuse(name, formatted("must be a whole number from {} to {}", least, most));
  return {};
}

std::optional<float> Fields::number(std::string_view name, double least, double most) const {
  const Json* member = value(name);
  if (member == nullptr) return {};
  const double given = member->is_number() ? member->get<double>() : NAN;
  if (given >= least && given <= most) return static_cast<float>(given);
  refuse(name, formatted("must be a number from {} to {}", least, most));
  return {};
}

std::optional<std::string> Fields::text(std::string_view name) const {
  const Json* member = value(name);
  if (member != nullptr && member->is_string()) return member->get<std::string>();
  if (member != nullptr) refuse(name, "must be a string");
  return {};
}

std::string Fields::required_text(std::string_view name) const {
  require(name);
  return text(name).value_or("");
}

std::string Fields::word(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::optional<std::string> given = text(name);
  if (!given || std::ranges::count(choices, *given) > 0) return given.value_or("");
  std::string list;
  for (const std::string_view choice : choices) list += formatted("{}'{}'", list.empty() ? "" : ", ", choice);
  refuse(name, formatted("is '{:.64}', and must be one of {}", *given, list));
  return {};
}

Fields Fields::object(std::string_view name) const {
  static const Json kEmpty = Json::object();
  const Json* member = value(name);
  if (member != nullptr && !member->is_object()) refuse(name, "must be an object");
  return {member != nullptr && member->is_object() ? *member : kEmpty, path_of(name) + ".", ledger_};
}

std::vector<Fields> Fields::objects(std::string_view name) const {
  const Json* member = value(name);
  if (member == nullptr || ledger_->first_error) return {};
  const auto is_object = [](const Json& item) { return item.is_object(); };
  if (!member->is_array() || member->size() > kMostObjectsInArray ||
      !std::all_of(member->begin(), member->end(), is_object)) {
    refuse(name, formatted("must be an array of at most {} objects", kMostObjectsInArray));
    return {};
  }
  std::vector<Fields> items;
  for (const Json& item : *member) items.push_back({item, formatted("{}[{}].", path_of(name), items.size()), ledger_});
  return items;
}

void Fields::require(std::string_view name) const {
  if (peek(name) == nullptr) refuse(name, "is missing");
}

void Fields::refuse(std::string_view name, std::string_view problem) const {
  if (!ledger_->first_error) ledger_->first_error = {ErrorKind::bad_input, formatted("{} {}", path_of(name), problem)};
}

void Fields::lack(std::string_view name, std::string_view what) const {
  if (ledger_->first_error) return;
  ledger_->first_error = {ErrorKind::unsupported,
                          formatted("{}{}{} is not supported, and would change the result; leave it out", path_of(name),
                                    what.empty() ? "" : " ", what)};
}

Status Fields::status() const { return ledger_->first_error ? Failure(*ledger_->first_error) : Status(); }

std::vector<std::string> Fields::ignored() const {
  std::vector<std::string> names;
  for (const auto& [object, path] : ledger_->objects) {
    for (const auto& [key, member] : object->get_ref<const Json::object_t&>()) {
      if (member.is_null() || ledger_->read.contains(&member)) continue;
      std::string name = formatted("{}{:.64}", without_indexes(path), key);
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
      if (names.size() == kMostIgnoredFields) return names;
    }
  }
  return names;
}

}  // namespace lanefold::server
