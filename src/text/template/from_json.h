#pragma once

#include <optional>

#include "base/json.h"
#include "text/template/value.h"

namespace lanefold::jinja {

/// Every string in the result, keys too, is literal.
Value from_json(const Json& json);

/// Nothing unless the text is a JSON object.
std::optional<Value> parse_json_object(std::string_view text);

}  // namespace lanefold::jinja
