#pragma once

#include "text/template/arguments.h"

namespace lanefold::jinja {

/// `value is name(arguments)`, which Jinja calls a test.
bool passes_test(std::string_view name, const Value& value, Arguments arguments);

}  // namespace lanefold::jinja
