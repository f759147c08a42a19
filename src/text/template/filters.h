#pragma once

#include <span>

#include "text/template/methods.h"

namespace lanefold::jinja {

/// `value | name(arguments)`
Value apply_filter(std::string_view name, const Value& value, Arguments arguments);

/// The filters that go through a value's items.
std::span<const Builtin> sequence_filters();

}  // namespace lanefold::jinja
