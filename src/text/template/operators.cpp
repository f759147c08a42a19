#include "text/template/operators.h"

#include <algorithm>
#include <cmath>

#include "text/template/formatting.h"
#include "text/template/methods.h"
#include "text/template/printing.h"
#include "text/template/string_operations.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

[[noreturn]] void overflow() { lack("arithmetic on integers past 64 bits"); }

int64_t product(int64_t left, int64_t right) {
  int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) overflow();
  return result;
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent == 0) return 1;
  const int64_t root = power(base, exponent / 2);
  return product(product(root, root), exponent % 2 == 1 ? base : 1);
}

/// Python's quotient rounds down, so its remainder has the divisor's sign.
template <class Number>
bool needs_flooring(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

int64_t integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  if (operation == Operator::multiply) return product(left, right);
  if (operation == Operator::power) return power(left, right);
  if (operation == Operator::add || operation == Operator::subtract) {
    int64_t sum = 0;
    const bool adds = operation == Operator::add;
    if (adds ? __builtin_add_overflow(left, right, &sum) : __builtin_sub_overflow(left, right, &sum)) overflow();
    return sum;
  }
  if (left == INT64_MIN && right == -1) overflow();
  const int64_t borrow = needs_flooring(left % right, right) ? 1 : 0;
  return operation == Operator::modulo ? left % right + borrow * right : left / right - borrow;
}

double float_arithmetic(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::divide: return left / right;
    case Operator::power: return std::pow(left, right);
    default: break;
  }
  double remainder = std::fmod(left, right);
  if (needs_flooring(remainder, right)) remainder += right;
  if (operation == Operator::modulo) return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  const double first = left.number();
  const double second = right.number();
  const bool inverts = operation == Operator::power && second < 0;
  const bool divides =
      operation == Operator::divide || operation == Operator::floor_divide || operation == Operator::modulo;
  if ((divides && second == 0) || (inverts && first == 0)) refuse("division by zero");
  if (left.is<double>() || right.is<double>() || operation == Operator::divide || inverts) {
    return float_arithmetic(operation, first, second);
  }
  return integer_arithmetic(operation, left.integer(), right.integer());
}

Text concatenate(Text left, const Text& right) {
  left.append(right);
  return left;
}

Value add(const Value& left, const Value& right) {
  if (left.is<Text>()) {
    if (!left.text().is_markup() && !right.text().is_markup()) return concatenate(left.text(), right.text());
    return concatenate(escape_html(left.text()), escape_html(right.text()));
  }
  if (!left.is_list_or_tuple()) return arithmetic(Operator::add, left, right);
  if (right.type_name() != left.type_name()) right.refuse_as(formatted("a {}", left.type_name()));
  Sequence both = left.items();
  for (Value item : right.items()) both.push_back(std::move(item));
  return both;
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_integer() && (right.is<Text>() || right.is_list_or_tuple())) return multiply(right, left);
  if (left.is<Text>()) return repeat(left.text(), right.integer());
  if (!left.is_list_or_tuple()) return arithmetic(Operator::multiply, left, right);
  const Sequence items = left.items();
  Sequence repeated(items.kind());
  for (int64_t times = right.integer(); times > 0 && !items.empty(); --times) {
    for (Value item : items) repeated.push_back(std::move(item));
  }
  return repeated;
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is<Text>()) return search(container.text().view(), wanted.text().view()).has_value();
  if (container.is<DictPointer>()) {
    Dict::check_key(wanted);
    return container.dict().find(wanted) != nullptr;
  }
  const Sequence items = container.items();
  size_t place = 0;
  while (place < items.size() && !equal(items[place], wanted)) ++place;
  return place < items.size();
}

Text characters(const Text& text, size_t first, size_t count) {
  const Text rest = text.from(offset_of_character(text.view(), first));
  return rest.part(0, offset_of_character(rest.view(), count));
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is<DictPointer>()) {
    const Value* found = value.dict().find(key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integer() || !value.has_indexes()) return std::nullopt;
  const auto length = static_cast<int64_t>(value.length());
  const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
  if (index < 0 || index >= length) return std::nullopt;
  return value.is<Text>() ? characters(value.text(), index, 1) : value.items()[index];
}

std::optional<Value> find_attribute(const Value& value, const Text& name) {
  if (const auto* object = value.get_if<ObjectPointer>()) return (*object)->attribute(name);
  return find_method(value, name);
}

}  // namespace

Value operate(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::add: return add(left, right);
    case Operator::multiply: return multiply(left, right);
    case Operator::modulo:
      if (left.is<Text>()) return format_with_percent(left.text(), right);
      [[fallthrough]];
    case Operator::subtract:
    case Operator::divide:
    case Operator::floor_divide:
    case Operator::power: return arithmetic(operation, left, right);
    case Operator::concatenate: return concatenate(to_text(left), to_text(right)).as_markup(false);
    case Operator::equal: return equal(left, right);
    case Operator::not_equal: return !equal(left, right);
    case Operator::less: return less(left, right);
    case Operator::less_equal: return less(left, right) || equal(left, right);
    case Operator::greater: return operate(Operator::less, right, left);
    case Operator::greater_equal: return operate(Operator::less_equal, right, left);
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
  }
  return {};
}

Value get_attribute(const Value& value, const Text& name) {
  if (value.is<Undefined>()) value.refuse_as("something with attributes");
  if (std::optional<Value> attribute = find_attribute(value, name)) return *std::move(attribute);
  return find_item(value, name).value_or(Undefined{name});
}

Value get_item(const Value& value, const Value& key) {
  if (value.is<Undefined>()) value.refuse_as("something with items");
  if (std::optional<Value> item = find_item(value, key)) return *std::move(item);
  if (!key.is<Text>()) return Undefined{Text(key.is_integer() ? formatted("item {}", key.integer()) : "")};
  return find_attribute(value, key.text()).value_or(Undefined{key.text()});
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.has_indexes()) value.refuse_as("a string or a list to slice");
  const auto length = static_cast<int64_t>(value.length());
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) refuse("a slice's step cannot be zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.integer() < 0 ? bound.integer() + length : bound.integer(), low, high);
  };
  const int64_t first = place(start, stride > 0 ? low : high);
  const int64_t end = place(stop, stride > 0 ? high : low);
  if (value.is<Text>() && stride == 1) return characters(value.text(), first, std::max<int64_t>(end - first, 0));

  const Sequence items = value.items();
  Sequence chosen(items.kind());
  for (int64_t index = first; stride > 0 ? index < end : index > end; index += stride) chosen.push_back(items[index]);
  return value.is<Text>() ? Value(join(chosen, Text())) : Value(chosen);
}

}  // namespace lanefold::jinja
