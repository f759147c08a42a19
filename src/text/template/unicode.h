#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/template/text.h"

// Characters as Python sees them. Bytes that are not UTF-8 read as U+FFFD and are passed on unchanged.
namespace lanefold::jinja {

struct Character {
  int32_t code;
  size_t begin;  // in bytes
  size_t end;
};

Character character_at(std::string_view text, size_t begin);
Character character_before(std::string_view text, size_t end);
size_t count_characters(std::string_view text);

/// The byte at which the character of this index begins, or the size of the text.
size_t offset_of_character(std::string_view text, size_t index);

std::string to_utf8(int32_t code);

bool is_space(int32_t code);
bool is_printable(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_lower(int32_t code);
bool is_upper(int32_t code);

enum class Casing : uint8_t {
  lower,
  upper,
  capitalize,
  title,  // str.title: a word is a run of letters
  words,  // the `title` filter: a word follows a space, a hyphen or an opening bracket
};

Text recase(const Text& text, Casing casing);

}  // namespace lanefold::jinja
