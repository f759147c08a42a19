#include "text/template/string_operations.h"

#include <cctype>
#include <cstring>

#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

/// What is left of `text` after the characters at one side that pass the test.
Text drop_while(const Text& text, Side side, const std::function<bool(Character)>& test) {
  size_t begin = 0;
  size_t end = text.size();
  while (side != Side::right && begin < end) {
    const Character character = character_at(text.view(), begin);
    if (!test(character)) break;
    begin = character.end;
  }
  while (side != Side::left && begin < end) {
    const Character character = character_before(text.view(), end);
    if (!test(character)) break;
    end = character.begin;
  }
  return text.part(begin, end);
}

/// Takes the piece before the nearest separator, and that separator, off one side of `rest`.
std::optional<Text> cut_piece(Text& rest, const Value& separator, Side from) {
  const Text whole = rest;
  if (separator.is<None>()) {
    if (whole.empty()) return std::nullopt;
    const Text others = drop_while(whole, from, [](Character character) { return !is_space(character.code); });
    rest = strip(others, from);
    return from == Side::left ? whole.part(0, whole.size() - others.size()) : whole.from(others.size());
  }
  const std::optional<size_t> place = search(whole.view(), separator.text().view(), from);
  if (!place) return std::nullopt;
  const Text before = whole.part(0, *place);
  const Text after = whole.from(*place + separator.text().size());
  rest = from == Side::left ? after : before;
  return from == Side::left ? before : after;
}

bool ends_line(int32_t code) {
  return std::u32string_view(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029").find(code) != std::u32string_view::npos;
}

}  // namespace

std::optional<size_t> search(std::string_view text, std::string_view wanted, Side from) {
  if (wanted.size() > text.size()) return std::nullopt;
  if (from == Side::left) {
    // Unlike string_view::find, memmem takes linear time on any input.
    const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), wanted.data(), wanted.size()));
    const size_t place = found == nullptr ? text.size() : found - text.data();
    spend_on_bytes(place + wanted.size());
    return found == nullptr ? std::nullopt : std::optional(place);
  }
  for (size_t place = text.size() - wanted.size() + 1; place-- > 0;) {
    spend_on_bytes(wanted.size());
    if (text.substr(place).starts_with(wanted)) return place;
  }
  return std::nullopt;
}

Text strip(const Text& text, Side side, const Value& characters) {
  if (characters.is<None>())
    return drop_while(text, side, [](Character character) { return is_space(character.code); });
  const std::string_view set = characters.text().view();
  return drop_while(text, side, [&](Character character) {
    return search(set, text.part(character.begin, character.end).view()).has_value();
  });
}

Sequence split(const Text& text, const Value& separator, int64_t max_splits, Side from) {
  const bool on_spaces = separator.is<None>();
  if (!on_spaces && separator.text().empty()) refuse("a string cannot be split at an empty separator");
  Sequence pieces;
  Text rest = on_spaces ? strip(text, from) : text;
  while (!std::cmp_equal(pieces.size(), max_splits)) {
    const std::optional<Text> piece = cut_piece(rest, separator, from);
    if (!piece) break;
    pieces.push_back(*piece);
  }
  if (!on_spaces || !rest.empty()) pieces.push_back(rest);
  return from == Side::left ? pieces : pieces.reversed();
}

Text replace(const Text& text, const Text& old, const Text& replacement, int64_t count) {
  Text result;
  Text rest = text;
  for (int64_t done = 0; done != count; ++done) {
    std::optional<size_t> place = search(rest.view(), old.view());
    if (old.empty() && done > 0) {  // the empty string is found once between any two characters
      place = rest.empty() ? std::nullopt : std::optional(character_at(rest.view(), 0).end);
    }
    if (!place) break;
    result.append(rest.part(0, *place));
    result.append(replacement);
    rest = rest.from(*place + old.size());
  }
  result.append(rest);
  return result;
}

Sequence split_lines(const Text& text, bool keep_ends) {
  Sequence lines;
  for (Text rest = text; !rest.empty();) {
    const Text tail = drop_while(rest, Side::left, [](Character character) { return !ends_line(character.code); });
    const size_t length = rest.size() - tail.size();
    const size_t ending = tail.view().starts_with("\r\n") ? 2 : offset_of_character(tail.view(), 1);
    lines.push_back(rest.part(0, keep_ends ? length + ending : length));
    rest = tail.from(ending);
  }
  return lines;
}

Text join(const Sequence& texts, const Text& separator) {
  Text result;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (i > 0) result.append(separator);
    result.append(texts[i].text());
  }
  return result;
}

Text repeat(const Text& text, int64_t times) {
  if (times <= 0 || text.empty()) return {};
  Text result = repeat(text, times / 2);
  result.append(Text(result));
  if (times % 2 == 1) result.append(text);
  return result;
}

void append_escaped(Text& out, const Text& text, bool beyond_ascii, const Speller& spell) {
  spend_on_bytes(text.size() * 8);  // a look at each byte costs several times a copy
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    const std::string_view bytes = text.view();
    const auto byte = static_cast<uint8_t>(bytes[offset]);
    const bool wide = byte >= 0x80;
    const Character character =
        wide && beyond_ascii ? character_at(bytes, offset) : Character{byte, offset, offset + 1};
    offset = character.end;
    if (wide ? !beyond_ascii : byte == ' ' || std::isalnum(byte) != 0) continue;
    if (const std::optional<std::string> spelling = spell(character.code)) {
      out.append(text.part(copied, character.begin));
      out.append(*spelling, text.origin_at(character.begin));
      copied = character.end;
    }
  }
  out.append(text.from(copied));
}

Text escape_html(const Text& text) {
  if (text.is_markup()) return text;
  Text escaped;
  append_escaped(escaped, text, false, [](int32_t code) -> std::optional<std::string> {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&#34;";
      case '\'': return "&#39;";
      default: return std::nullopt;
    }
  });
  return escaped.as_markup();
}

}  // namespace lanefold::jinja
