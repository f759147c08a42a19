#include "text/template/formatting.h"

#include <array>
#include <charconv>
#include <cstdio>

#include "text/template/printing.h"
#include "text/template/string_operations.h"

namespace lanefold::jinja {
namespace {

/// `flags` holds only digits and "-+ .".
Text format_one(std::string_view flags, char conversion, const Value& value) {
  if (flags.empty() && conversion == 's') return to_text(value);
  if (flags.empty() && conversion == 'r') return to_repr(value);
  if ((conversion != 'd' && conversion != 'f') || flags.size() > 5)
    lack(formatted("the format %{}{}", flags, conversion));
  std::array<char, 512> digits{};
  const int length = conversion == 'f'
                         ? std::snprintf(digits.data(), digits.size(), formatted("%{}f", flags).c_str(), value.number())
                         : std::snprintf(digits.data(), digits.size(), formatted("%{}lld", flags).c_str(),
                                         static_cast<long long>(value.truncated()));
  if (length < 0 || std::cmp_greater_equal(length, digits.size()))
    lack(formatted("the format %{}{}", flags, conversion));
  return Text(digits.data());
}

Value field_value(std::string_view field, size_t& next, const Sequence& positional, const Dict& named) {
  if (field.find_first_of(":!.[") != std::string_view::npos) lack(formatted("the format field {{{}}}", field));
  if (const Value* value = named.find(field)) return *value;
  size_t index = SIZE_MAX;
  if (field.empty()) index = next++;
  std::from_chars(field.begin(), field.end(), index);
  if (index >= positional.size()) refuse("the format field {{{:.100}}} has no value", field);
  return positional[index];
}

}  // namespace

Text format_with_percent(const Text& pattern, const Value& values) {
  const Sequence items = values.is_a(Sequence::Kind::tuple) ? values.items() : Sequence::of({values});
  Text out;
  Text rest = pattern;
  size_t next = 0;
  while (const std::optional<size_t> percent = search(rest.view(), "%")) {
    out.append(rest.part(0, *percent));
    rest = rest.from(*percent + 1);
    const size_t flags = rest.view().find_first_not_of("0123456789-+ .");
    if (flags == std::string_view::npos) refuse("a format ends in the middle of a field");
    if (rest.view().starts_with('%')) {
      out.append(rest.part(0, 1));
    } else {
      if (next == items.size()) refuse("a format has more fields than its {} values", items.size());
      out.append(format_one(rest.view().substr(0, flags), rest.view()[flags], items[next++]));
    }
    rest = rest.from(flags + 1);
  }
  if (next < items.size()) refuse("a format has fewer fields than its {} values", items.size());
  out.append(rest);
  return out;
}

Text format_with_braces(const Text& pattern, const Sequence& positional, const Dict& named) {
  spend_on_bytes(pattern.size() * 8);
  Text out;
  Text rest = pattern;
  size_t next = 0;
  for (size_t brace = 0; (brace = rest.view().find_first_of("{}")) != std::string_view::npos;) {
    out.append(rest.part(0, brace));
    rest = rest.from(brace);
    size_t last = 1;
    if (rest.view().starts_with("{{") || rest.view().starts_with("}}")) {
      out.append(rest.part(0, 1));
    } else {
      last = rest.view().find('}');
      if (last == 0 || last == std::string_view::npos) refuse("a format has a brace without its partner");
      out.append(to_text(field_value(rest.view().substr(1, last - 1), next, positional, named)));
    }
    rest = rest.from(last + 1);
  }
  out.append(rest);
  return out;
}

}  // namespace lanefold::jinja
