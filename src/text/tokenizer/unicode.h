#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer/description.h"

namespace lanefold {

/// The offset of the first byte that is not part of a valid UTF-8 character.
std::optional<size_t> find_invalid_utf8(std::string_view text);

/// Both take valid UTF-8, and give the bytes of one character, or none of an empty text.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

/// Unicode's White_Space, and the word characters of UTS #18. The empty text is neither.
bool is_space(std::string_view character);
bool is_word_character(std::string_view character);

std::string to_form(UnicodeForm form, std::string_view text);

/// GPT-2's alphabet of one printable character for each byte, and back. Reading fails on any other character.
std::string spell_bytes(std::string_view bytes);
std::optional<std::string> read_spelled_bytes(std::string_view spelling);

/// `text` with every `from`, which is not empty, written as `to`.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace lanefold
