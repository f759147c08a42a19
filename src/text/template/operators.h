#pragma once

#include <cstdint>

#include "text/template/value.h"

namespace lanefold::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value operate(Operator operation, const Value& left, const Value& right);

/// `value.name` prefers a method to an item of that name, and `value[key]` an item to a method. Either is undefined
/// where there is neither.
Value get_attribute(const Value& value, const Text& name);
Value get_item(const Value& value, const Value& key);

/// `value[start:stop:step]`, with none for a part left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace lanefold::jinja
