#pragma once

#include <optional>
#include <string_view>

#include "text/template/value.h"

// Python's string operations. Each byte of a result keeps the origin of the byte that it was made from.
namespace lanefold::jinja {

enum class Side : uint8_t { left, right, both };

/// The offset in bytes of the first or last occurrence.
std::optional<size_t> search(std::string_view text, std::string_view wanted, Side from = Side::left);

/// `characters` is a string, or none for white space.
Text strip(const Text& text, Side side, const Value& characters = None{});

/// `separator` is a string, or none for runs of white space. A negative `max_splits` or `count` sets no limit.
Sequence split(const Text& text, const Value& separator, int64_t max_splits, Side from = Side::left);
Text replace(const Text& text, const Text& old, const Text& replacement, int64_t count);

Sequence split_lines(const Text& text, bool keep_ends);
Text join(const Sequence& texts, const Text& separator);
Text repeat(const Text& text, int64_t times);

/// Copies `text`, with each character for which `spell` gives a string replaced by it. `spell` sees ASCII only, unless
/// `beyond_ascii`; it never sees letters, digits or spaces.
using Speller = std::function<std::optional<std::string>(int32_t code)>;
void append_escaped(Text& out, const Text& text, bool beyond_ascii, const Speller& spell);

Text escape_html(const Text& text);

}  // namespace lanefold::jinja
