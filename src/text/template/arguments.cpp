#include "text/template/arguments.h"

#include <algorithm>

namespace lanefold::jinja {

void Arguments::add(const Text& name, Value value) {
  if (take_named(name.view())) refuse("the argument '{:.100}' is given twice", name.view());
  named_.emplace_back(name, std::move(value));
}

std::optional<Value> Arguments::take_named(std::string_view name) {
  spend_on_bytes(named_.size() * (name.size() + kBytesPerStep));
  const auto found = std::ranges::find_if(named_, [&](const auto& argument) { return argument.first.view() == name; });
  if (found == named_.end()) return std::nullopt;
  Value value = std::move(found->second);
  named_.erase(found);
  return value;
}

std::optional<Value> Arguments::take_optional(std::string_view name) {
  if (taken_ < positional_.size()) return positional_[taken_++];
  return take_named(name);
}

Value Arguments::take(std::string_view name) {
  std::optional<Value> value = take_optional(name);
  if (!value) refuse("the argument '{}' is missing", name);
  return *std::move(value);
}

Sequence Arguments::take_all_positional() {
  Sequence rest(Sequence::Kind::tuple);
  while (taken_ < positional_.size()) rest.push_back(positional_[taken_++]);
  return rest;
}

DictPointer Arguments::take_all_named() {
  auto rest = std::make_shared<Dict>();
  for (const auto& [name, value] : std::exchange(named_, {})) rest->set(name, value);
  return rest;
}

void Arguments::expect_all_taken() const {
  if (taken_ < positional_.size()) refuse("a call has {} arguments too many", positional_.size() - taken_);
  if (!named_.empty()) refuse("the argument '{:.100}' is not expected", named_.front().first.view());
}

}  // namespace lanefold::jinja
