#pragma once

#include <optional>

#include "text/template/value.h"

namespace lanefold::jinja {

/// Python's str and repr.
Text to_text(const Value& value);
Text to_repr(const Value& value);

/// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace lanefold::jinja
