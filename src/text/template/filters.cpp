#include "text/template/filters.h"

#include <array>
#include <charconv>
#include <cmath>

#include "text/template/formatting.h"
#include "text/template/operators.h"
#include "text/template/printing.h"
#include "text/template/string_operations.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

template <Casing kCasing>
Value recased(const Value& value, Arguments& /*arguments*/) {
  return recase(to_text(value), kCasing);
}

Value string(const Value& value, Arguments& /*arguments*/) { return to_text(value); }
Value safe(const Value& value, Arguments& /*arguments*/) { return to_text(value).as_markup(); }
Value escape(const Value& value, Arguments& /*arguments*/) { return escape_html(to_text(value)); }
Value length(const Value& value, Arguments& /*arguments*/) { return Value::count(value.length()); }

Value trim(const Value& value, Arguments& arguments) {
  return strip(to_text(value), Side::both, arguments.take("chars", None{}));
}

Value or_default(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default_value", Text());
  const bool when_false = arguments.take("boolean", false).is_true();
  return value.is<Undefined>() || (when_false && !value.is_true()) ? fallback : value;
}

Value replaced(const Value& value, Arguments& arguments) {
  const Text old = to_text(arguments.take("old"));
  const Text replacement = to_text(arguments.take("new"));
  const Value count = arguments.take("count", None{});
  return replace(to_text(value), old, replacement, count.is<None>() ? -1 : count.integer());
}

Value format(const Value& value, Arguments& arguments) {
  return format_with_percent(to_text(value), arguments.take_all_positional());
}

Text indentation(const Value& width) { return width.is<Text>() ? width.text() : repeat(Text(" "), width.integer()); }

Value indent(const Value& value, Arguments& arguments) {
  const Text margin = indentation(arguments.take("width", 4));
  const bool first = arguments.take("first", false).is_true();
  const bool blank = arguments.take("blank", false).is_true();
  Text whole = value.text();
  whole.append("\n");  // so that a last, empty line counts
  const Sequence lines = split_lines(whole, false);
  Text out;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first : blank || lines[i].is_true()) out.append(margin);
    out.append(lines[i].text());
  }
  return out;
}

/// transformers' own, which unlike Jinja's keeps the order of keys and escapes no HTML.
Value tojson(const Value& value, Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.take("ensure_ascii", false).is_true();
  if (const Value width = arguments.take("indent", None{}); !width.is<None>()) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
  }
  if (const Value separators = arguments.take("separators", None{}); !separators.is<None>()) {
    const Sequence pair = separators.items();
    if (pair.size() != 2) refuse("tojson takes 2 separators, not {}", pair.size());
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  style.sort_keys = arguments.take("sort_keys", false).is_true();
  return to_json(value, style);
}

/// Python's int() or float(); nothing where they find no number.
template <class Number>
std::optional<Value> read_number(const Value& value) {
  if (value.is_number() || value.is<Undefined>()) return value;
  if (!value.is<Text>()) return std::nullopt;
  const Text stripped = strip(value.text(), Side::both);
  std::string_view digits = stripped.view();
  if (digits.starts_with('+')) digits.remove_prefix(1);
  spend_on_bytes(digits.size());
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return number;
}

Value to_float(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default", 0.0);
  const std::optional<Value> number = read_number<double>(value);
  return number ? number->number() : fallback;
}

Value to_integer(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default", 0);
  std::optional<Value> number = read_number<int64_t>(value);
  if (!number) number = read_number<double>(value);
  return number && std::isfinite(number->number()) ? number->truncated() : fallback;
}

Value absolute(const Value& value, Arguments& /*arguments*/) {
  return operate(Operator::multiply, value, std::signbit(value.number()) ? -1 : 1);
}

Value rounded(const Value& value, Arguments& arguments) {
  const int64_t digits = arguments.take("precision", 0).integer();
  const Text method = arguments.take("method", Text("common")).text();
  if (digits < 0 || digits > 20) lack(formatted("rounding to {} digits", digits));
  if (method.view() == "common") {
    // Printing rounds the exact binary value, as Python does; scaling by a power of ten would round twice.
    return value.is_integer() ? value.integer()
                              : read_number<double>(Text(formatted("{:.{}f}", value.number(), digits))).value_or(value);
  }
  if (method.view() != "ceil" && method.view() != "floor") refuse("round has no method '{:.100}'", method.view());
  const double scale = std::pow(10.0, digits);
  const double scaled = value.number() * scale;
  return static_cast<double>(Value(method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled)).truncated()) /
         scale;
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"abs", absolute},
    {"capitalize", recased<Casing::capitalize>},
    {"count", length},
    {"d", or_default},
    {"default", or_default},
    {"e", escape},
    {"escape", escape},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_integer},
    {"length", length},
    {"lower", recased<Casing::lower>},
    {"replace", replaced},
    {"round", rounded},
    {"safe", safe},
    {"string", string},
    {"title", recased<Casing::words>},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", recased<Casing::upper>},
});

}  // namespace

Value apply_filter(std::string_view name, const Value& value, Arguments arguments) {
  const Builtin* filter = find_builtin(kFilters, name);
  if (filter == nullptr) filter = find_builtin(sequence_filters(), name);
  if (filter == nullptr) lack(formatted("the filter '{}'", name));
  Value result = filter->run(value, arguments);
  arguments.expect_all_taken();
  return result;
}

}  // namespace lanefold::jinja
