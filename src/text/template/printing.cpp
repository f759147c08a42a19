#include "text/template/printing.h"

#include <algorithm>
#include <cmath>

#include "text/template/string_operations.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

std::string spell_number(const Value& value) {
  if (const auto* large = value.get_if<uint64_t>()) return std::to_string(*large);
  if (value.is_integer()) return std::to_string(value.integer());
  if (std::isnan(value.number())) return "nan";
  // fmt picks the shortest digits and turns to an exponent where Python does.
  const std::string digits = formatted("{}", value.number());
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

/// The escapes that Python and JSON share.
std::optional<std::string> short_escape(int32_t code, char quote) {
  if (code == quote || code == '\\') return std::string{'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return std::nullopt;
}

void append_python_string(Text& out, const Text& text) {
  const std::string_view quote = search(text.view(), "'") && !search(text.view(), "\"") ? "\"" : "'";
  if (text.is_markup()) out.append("Markup(");
  out.append(quote);
  append_escaped(out, text, true, [&](int32_t code) -> std::optional<std::string> {
    if (std::optional<std::string> escape = short_escape(code, quote[0])) return escape;
    if (is_printable(code)) return std::nullopt;
    if (code < 0x100) return formatted("\\x{:02x}", code);
    return code < 0x10000 ? formatted("\\u{:04x}", code) : formatted("\\U{:08x}", code);
  });
  out.append(quote);
  if (text.is_markup()) out.append(")");
}

void append_json_string(Text& out, const Text& text, bool ensure_ascii) {
  out.append("\"");
  append_escaped(out, text, ensure_ascii, [&](int32_t code) -> std::optional<std::string> {
    if (std::optional<std::string> escape = short_escape(code, '"')) return escape;
    if (code == '\b') return "\\b";
    if (code == '\f') return "\\f";
    if (code >= ' ' && (code <= '~' || !ensure_ascii)) return std::nullopt;
    if (code < 0x10000) return formatted("\\u{:04x}", code);
    return formatted("\\u{:04x}\\u{:04x}", 0xd800 + (code - 0x10000) / 0x400, 0xdc00 + code % 0x400);
  });
  out.append("\"");
}

void append_repr(Text& out, const Value& value);

void append_sequence_repr(Text& out, const Sequence& sequence, std::string_view open, std::string_view close) {
  out.append(open);
  for (size_t i = 0; i < sequence.size(); ++i) {
    if (i > 0) out.append(", ");
    append_repr(out, sequence[i]);
  }
  out.append(close);
}

void append_dict_repr(Text& out, const Dict& dict) {
  std::string_view separator;
  out.append("{");
  for (const auto& [key, value] : dict.entries()) {
    out.append(std::exchange(separator, ", "));
    append_repr(out, key);
    out.append(": ");
    append_repr(out, value);
  }
  out.append("}");
}

void append_repr(Text& out, const Value& value) {
  if (value.is<Undefined>()) return out.append("Undefined");
  if (value.is<None>()) return out.append("None");
  if (value.is<bool>()) return out.append(value.is_true() ? "True" : "False");
  if (value.is_number()) return out.append(spell_number(value));
  if (value.is<Text>()) return append_python_string(out, value.text());
  if (value.is<DictPointer>()) return append_dict_repr(out, value.dict());
  const auto* sequence = value.get_if<Sequence>();
  if (sequence == nullptr || sequence->kind() == Sequence::Kind::range ||
      sequence->kind() == Sequence::Kind::generator) {
    lack(formatted("printing a {}", value.type_name()));
  }
  if (sequence->kind() == Sequence::Kind::list) return append_sequence_repr(out, *sequence, "[", "]");
  if (sequence->kind() == Sequence::Kind::tuple)
    return append_sequence_repr(out, *sequence, "(", sequence->size() == 1 ? ",)" : ")");
  append_sequence_repr(out, *sequence, formatted("{}([", value.type_name()), "])");
}

std::string_view spell_json_constant(const Value& value) {
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.is_true() ? "true" : "false";
  if (!value.is_number()) value.refuse_as("something that JSON can hold");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
  return {};
}

Text json_scalar(const Value& value) {
  const std::string_view constant = spell_json_constant(value);
  return constant.empty() ? Text(spell_number(value)) : Text(constant);
}

struct JsonWriter {
  const JsonStyle* style;
  Text out;

  void write(const Value& value, int level) {
    if (value.is<Text>()) return append_json_string(out, value.text(), style->ensure_ascii);
    if (value.is<DictPointer>()) return write_object(value.dict(), level);
    if (!value.is_list_or_tuple()) return out.append(json_scalar(value));
    const Sequence items = value.items();
    write_members("[", "]", items.size(), level, [&](size_t i) { write(items[i], level + 1); });
  }

  void write_object(const Dict& dict, int level) {
    std::vector<const Dict::Entry*> entries;
    entries.reserve(dict.entries().size());
    for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
    if (style->sort_keys) std::ranges::stable_sort(entries, less, &Dict::Entry::first);
    write_members("{", "}", entries.size(), level, [&](size_t i) {
      const auto& [key, value] = *entries[i];
      append_json_string(out, key.is<Text>() ? key.text() : json_scalar(key), style->ensure_ascii);
      out.append(style->key_separator);
      write(value, level + 1);
    });
  }

  void write_members(std::string_view open, std::string_view close, size_t count, int level,
                     const std::function<void(size_t)>& write_member) {
    out.append(open);
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out.append(style->item_separator);
      start_line(level + 1);
      write_member(i);
    }
    if (count > 0) start_line(level);
    out.append(close);
  }

  void start_line(int level) {
    if (!style->indent) return;
    out.append("\n");
    out.append(repeat(*style->indent, level));
  }
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is<Text>()) return value.text();
  return value.is<Undefined>() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  Text out;
  append_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer{&style};
  writer.write(value, 0);
  return writer.out;
}

}  // namespace lanefold::jinja
