#pragma once

#include "text/template/value.h"

namespace lanefold::jinja {

/// A call's arguments, which the callee takes in the order of its parameters.
class Arguments {
 public:
  void add(Value value) { positional_.push_back(std::move(value)); }
  void add(const Text& name, Value value);

  std::optional<Value> take_optional(std::string_view name);
  Value take(std::string_view name);
  Value take(std::string_view name, const Value& fallback) { return take_optional(name).value_or(fallback); }
  std::optional<Value> take_named(std::string_view name);

  Sequence take_all_positional();
  DictPointer take_all_named();

  /// Refuses any that the callee left.
  void expect_all_taken() const;

 private:
  Sequence positional_{Sequence::Kind::tuple};
  size_t taken_ = 0;
  std::vector<std::pair<Text, Value>> named_;
};

}  // namespace lanefold::jinja
