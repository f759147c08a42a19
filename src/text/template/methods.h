#pragma once

#include <optional>
#include <span>

#include "text/template/arguments.h"

namespace lanefold::jinja {

/// A row in a table of methods, filters or tests.
struct Builtin {
  std::string_view name;
  Value (*run)(const Value& self, Arguments& arguments);
};

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

/// The method of a string, list or dict, bound to it. One that would change it is undefined, as in Jinja's sandbox.
std::optional<Value> find_method(const Value& self, const Text& name);

}  // namespace lanefold::jinja
