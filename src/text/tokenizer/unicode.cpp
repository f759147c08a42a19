#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace lanefold {
namespace {

using CodePoint = utf8proc_int32_t;

/// The length of the first character, or a negative number if it is not valid.
ptrdiff_t read_character(std::string_view text, CodePoint& code) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
}

CodePoint code_of(std::string_view character) {
  CodePoint code = -1;
  read_character(character, code);
  return code;
}

void append_character(CodePoint code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

int combining_class(CodePoint code) { return utf8proc_get_property(code)->combining_class; }

/// utf8proc_decompose would do this, but it orders combining marks in quadratic time.
std::vector<CodePoint> decompose(std::string_view text, utf8proc_option_t options) {
  std::vector<CodePoint> codes;
  std::array<CodePoint, 18> parts{};  // U+FDFA has the longest decomposition
  for (CodePoint code = 0; !text.empty();) {
    text.remove_prefix(read_character(text, code));
    const ptrdiff_t count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if(marks, codes.end(), combining_class);
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end;
  }
  return codes;
}

// Printable Latin-1 characters stand for themselves, and the other 68 bytes take the code points from 256 upward.
constexpr std::array<CodePoint, 256> kLetterOfByte = [] {
  std::array<CodePoint, 256> letters{};
  CodePoint spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    letters[byte] = printable ? byte : spare++;
  }
  return letters;
}();

constexpr std::array<int, 256 + 68> kByteOfLetter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::optional<size_t> find_invalid_utf8(std::string_view text) {
  CodePoint code = 0;
  for (size_t offset = 0; offset < text.size();) {
    const ptrdiff_t length = read_character(text.substr(offset), code);
    if (length < 0) return offset;
    offset += length;
  }
  return std::nullopt;
}

std::string_view first_character(std::string_view text) {
  return text.empty() ? text : text.substr(0, std::max(1, std::countl_one(static_cast<uint8_t>(text[0]))));
}

std::string_view last_character(std::string_view text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && std::countl_one(static_cast<uint8_t>(text[start])) == 1) --start;
  return text.substr(start);
}

bool is_space(std::string_view character) {
  const CodePoint code = code_of(character);
  return (code >= '\t' && code <= '\r') || code == 0x85 || utf8proc_category_string(code)[0] == 'Z';
}

bool is_word_character(std::string_view character) {
  const CodePoint code = code_of(character);
  const auto among = [&](CodePoint first, CodePoint last) { return code >= first && code <= last; };
  const std::string_view category = utf8proc_category_string(code);
  const bool joiner = among(0x200c, 0x200d);
  const bool enclosed_letter =
      among(0x24b6, 0x24e9) || among(0x1f130, 0x1f149) || among(0x1f150, 0x1f169) || among(0x1f170, 0x1f189);
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" || category == "Pc" ||
         joiner || enclosed_letter;
}

std::string to_form(UnicodeForm form, std::string_view text) {
  const bool compose = form == UnicodeForm::nfc || form == UnicodeForm::nfkc;
  const bool compatible = form == UnicodeForm::nfkc || form == UnicodeForm::nfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<CodePoint> codes = decompose(text, options);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  std::string result;
  for (const CodePoint code : codes) append_character(code, result);
  return result;
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_character(kLetterOfByte[static_cast<uint8_t>(byte)], spelling);
  return spelling;
}

std::optional<std::string> read_spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (CodePoint code = 0; !spelling.empty();) {
    spelling.remove_prefix(read_character(spelling, code));
    if (code >= std::ssize(kByteOfLetter) || kByteOfLetter[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfLetter[code]);
  }
  return bytes;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

}  // namespace lanefold
