#include "text/template/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "text/template/budget.h"

namespace lanefold::jinja {
namespace {

constexpr int32_t kReplacement = 0xfffd;
constexpr int32_t kCapitalSigma = 0x3a3;
constexpr int32_t kDottedCapitalI = 0x130;

bool continues(char byte) { return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80; }

Character decode(std::string_view text, size_t begin, size_t end) {
  spend_on_bytes(end - begin);
  int32_t code = 0;
  const auto size = static_cast<utf8proc_ssize_t>(end - begin);
  const bool whole = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data() + begin), size, &code) == size;
  return {whole ? code : kReplacement, begin, end};
}

bool is_cased(int32_t code) { return is_lower(code) || is_upper(code); }

/// Some small letters, such as ß and the ligatures, have no one capital; case folding spells them out first.
std::string capital_of(int32_t code, bool whole_word) {
  std::array<int32_t, 4> letters{code};
  const auto count =
      is_lower(code) ? utf8proc_decompose_char(code, letters.data(), letters.size(), UTF8PROC_CASEFOLD, nullptr) : 1;
  std::string capital = to_utf8((whole_word ? utf8proc_toupper : utf8proc_totitle)(count > 1 ? letters[0] : code));
  for (const int32_t letter : std::span(letters).first(count).subspan(1)) {
    capital += to_utf8(whole_word ? utf8proc_toupper(letter) : letter);
  }
  return capital;
}

std::string small_of(std::string_view text, Character character, int32_t previous) {
  if (character.code == kDottedCapitalI) return "i\u0307";
  if (character.code == kCapitalSigma && is_cased(previous)) {
    if (character.end == text.size() || !is_cased(character_at(text, character.end).code)) return "\u03c2";
  }
  return to_utf8(utf8proc_tolower(character.code));
}

bool wants_capital(Casing casing, bool first, int32_t previous) {
  switch (casing) {
    case Casing::lower: return false;
    case Casing::upper: return true;
    case Casing::capitalize: return first;
    case Casing::title: return !is_cased(previous);
    case Casing::words:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != std::u32string_view::npos;
  }
  return false;
}

}  // namespace

Character character_at(std::string_view text, size_t begin) {
  size_t end = begin + 1;
  while (end < text.size() && continues(text[end])) ++end;
  return decode(text, begin, end);
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && continues(text[begin])) --begin;
  return decode(text, begin, end);
}

size_t count_characters(std::string_view text) {
  spend_on_bytes(text.size());
  return text.empty() ? 0 : text.size() - std::ranges::count_if(text.substr(1), continues);
}

size_t offset_of_character(std::string_view text, size_t index) {
  size_t offset = 0;
  while (index > 0 && offset < text.size()) {
    ++offset;
    if (offset == text.size() || !continues(text[offset])) --index;
  }
  spend_on_bytes(offset);
  return offset;
}

std::string to_utf8(int32_t code) {
  std::string bytes(4, '\0');
  bytes.resize(utf8proc_encode_char(code, reinterpret_cast<uint8_t*>(bytes.data())));
  return bytes;
}

bool is_space(int32_t code) {
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

bool is_printable(int32_t code) {
  const char group = *utf8proc_category_string(code);
  return code == ' ' || (group != 'C' && group != 'Z');
}

bool is_letter(int32_t code) { return *utf8proc_category_string(code) == 'L'; }
bool is_digit(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }

Text recase(const Text& text, Casing casing) {
  Text result;
  int32_t previous = ' ';
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text.view(), offset);
    if (character.code == kReplacement) {
      result.append(text.part(offset, character.end));
    } else if (wants_capital(casing, offset == 0, previous)) {
      const bool whole_word = casing == Casing::upper || casing == Casing::words;
      result.append(capital_of(character.code, whole_word), text.origin_at(offset));
    } else {
      result.append(small_of(text.view(), character, previous), text.origin_at(offset));
    }
    previous = character.code;
    offset = character.end;
  }
  return result.as_markup(text.is_markup());
}

}  // namespace lanefold::jinja
