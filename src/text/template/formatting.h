#pragma once

#include "text/template/value.h"

namespace lanefold::jinja {

/// `pattern % values`, for %s, %r, %d and %f.
Text format_with_percent(const Text& pattern, const Value& values);

/// `pattern.format(...)`, for plain fields: {}, {0} and {name}.
Text format_with_braces(const Text& pattern, const Sequence& positional, const Dict& named);

}  // namespace lanefold::jinja
