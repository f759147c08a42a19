#include "text/template/lexer.h"

#include <algorithm>
#include <charconv>

#include "text/template/budget.h"
#include "text/template/fault.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Every line break becomes "\n", and the last one goes.
std::string with_plain_newlines(std::string_view source) {
  std::string plain;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    if (!is_space(last.code)) break;
    text = text.substr(0, last.begin);
  }
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() && {
    try {
      while (place_ < source_.size()) read_data_and_tag();
    } catch (Fault& fault) {
      fault.line = line();
      throw;
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  std::string_view rest() const { return source_.substr(place_); }
  bool at_one_of(std::string_view set, size_t ahead = 0) const {
    return ahead < rest().size() && set.find(rest()[ahead]) != kNowhere;
  }

  int line() {
    for (; counted_ < place_; ++counted_) line_ += source_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, line(), std::string(text)}); }

  bool skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    place_ += text.size();
    return true;
  }

  void skip_all_of(std::string_view set) {
    while (at_one_of(set)) ++place_;
  }

  void skip_space() {
    while (!rest().empty() && is_space(character_at(source_, place_).code)) place_ = character_at(source_, place_).end;
  }

  /// The text up to the tag at `end`, less the white space that the tag claims.
  void read_data(size_t end) {
    std::string_view data = source_.substr(place_, end - place_);
    const std::string_view tag = source_.substr(end, 3);
    if (tag.size() == 3 && tag[2] == '-') {
      data = without_trailing_space(data);
    } else if (tag.size() == 3 && tag[1] != '{' && tag[2] != '+') {
      const size_t line_start = data.rfind('\n') + 1;  // 0 if there is no break
      const bool starts_line = line_start > 0 || place_ == 0 || source_[place_ - 1] == '\n';
      if (starts_line && without_trailing_space(data.substr(line_start)).empty()) data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Token::Kind::data, data);
    place_ = end;
  }

  void read_data_and_tag() {
    size_t tag = source_.find('{', place_);
    while (tag != kNowhere && !at_one_of("{%#", tag + 1 - place_)) tag = source_.find('{', tag + 1);
    read_data(std::min(tag, source_.size()));
    if (tag == kNowhere) return;
    if (skip_bare_tag("raw")) return read_raw();
    const char type = rest()[1];
    place_ += at_one_of("+-", 2) ? 3 : 2;
    if (type == '#') return skip_comment();
    add(type == '%' ? Token::Kind::block_begin : Token::Kind::output_begin, "");
    read_inside_tag(type == '%' ? "%}" : "}}");
    add(type == '%' ? Token::Kind::block_end : Token::Kind::output_end, "");
  }

  /// Passes the closing mark, if it is next, and the white space that it claims.
  bool skip_closer(std::string_view closer, bool trims_newline) {
    if (at_one_of(trims_newline ? "+-" : "-") && rest().substr(1).starts_with(closer)) {
      const bool strips = at_one_of("-");
      place_ += 3;
      if (strips) skip_space();
      return true;
    }
    if (!skip(closer)) return false;
    if (trims_newline) skip("\n");
    return true;
  }

  void skip_comment() {
    const size_t start = place_;
    while (!skip_closer("#}", true)) {
      if (++place_ >= source_.size()) {
        place_ = start;
        refuse("a comment is never closed");
      }
    }
  }

  /// Passes a block tag that holds only this word, if it is next.
  bool skip_bare_tag(std::string_view word) {
    const size_t start = place_;
    if (skip("{%-") || skip("{%+") || skip("{%")) {
      skip_space();
      const bool found = skip(word);
      skip_space();
      if (found && skip_closer("%}", word != "raw")) return true;
    }
    place_ = start;
    return false;
  }

  void read_raw() {
    const size_t start = place_;
    for (size_t tag = source_.find("{%", start); tag != kNowhere; tag = source_.find("{%", tag + 1)) {
      place_ = tag;
      if (!skip_bare_tag("endraw")) continue;
      const size_t end = std::exchange(place_, start);
      read_data(tag);
      place_ = end;
      return;
    }
    place_ = start;
    refuse("'raw' has no 'endraw'");
  }

  void read_inside_tag(std::string_view closer) {
    int open_braces = 0;  // the "}}" of {{ {'a': {}} }} closes no tag
    for (skip_space(); open_braces > 0 || !skip_closer(closer, closer == "%}"); skip_space()) {
      if (rest().empty()) refuse("a tag is never closed with '{}'", closer);
      if (at_one_of("{}")) open_braces += at_one_of("{") ? 1 : -1;
      if (at_one_of("'\"")) {
        read_string();
      } else if (at_one_of(kDigits)) {
        read_number();
      } else if (at_one_of(kNameCharacters)) {
        read_name();
      } else {
        read_symbol();
      }
    }
  }

  void read_name() {
    const size_t start = place_;
    skip_all_of(kNameCharacters);
    if (place_ - start > kMaxNameBytes) refuse("a name is longer than the limit of {} characters", kMaxNameBytes);
    add(Token::Kind::name, source_.substr(start, place_ - start));
  }

  void read_symbol() {
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (skip(pair)) return add(Token::Kind::symbol, pair);
    }
    const std::string_view symbol = rest().substr(0, character_at(rest(), 0).end);
    if (!at_one_of("+-*/%~[](){}<>=.:|,")) refuse("unexpected character '{:.4}'", symbol);
    add(Token::Kind::symbol, symbol.substr(0, 1));
    ++place_;
  }

  void read_number() {
    const size_t start = place_;
    const auto skip_digits_after = [&](size_t lead) {
      if (!at_one_of(kDigits, lead)) return false;
      place_ += lead;
      skip_all_of("0123456789_");
      return true;
    };
    skip_digits_after(0);
    bool real = false;
    if (source_[start - 1] != '.') {  // rows.0.1 is two indexes
      real = at_one_of(".") && skip_digits_after(1);
      real = (at_one_of("eE") && skip_digits_after(at_one_of("+-", 1) ? 2 : 1)) || real;
    }
    std::string digits(source_.substr(start, place_ - start));
    std::erase(digits, '_');
    add(real ? Token::Kind::real : Token::Kind::integer, digits);
  }

  void read_string() {
    const size_t start = place_;
    const std::string_view quote = source_.substr(place_++, 1);
    std::string text;
    while (!skip(quote)) {
      if (rest().size() < 2) {
        place_ = start;
        refuse("a string is never closed");
      }
      text += skip("\\") ? read_escape() : std::string(1, source_[place_++]);
    }
    add(Token::Kind::string, text);
  }

  /// Python's escapes, from after the backslash.
  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (at_one_of(kLetters)) return {kMeanings[kLetters.find(source_[place_++])]};
    if (skip("\n")) return "";
    if (at_one_of("01234567")) return read_code_point(8, 1, 3);
    if (skip("x")) return read_code_point(16, 2, 2);
    if (skip("u")) return read_code_point(16, 4, 4);
    if (skip("U")) return read_code_point(16, 8, 8);
    if (at_one_of("N")) lack("the escape \\N");
    return "\\";
  }

  std::string read_code_point(int base, size_t min_digits, size_t max_digits) {
    const std::string_view digits = rest().substr(0, max_digits);
    uint32_t code = 0;
    const size_t count = std::from_chars(digits.begin(), digits.end(), code, base).ptr - digits.begin();
    if (count < min_digits || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      refuse("the escape before '{}' names no character", digits);
    }
    place_ += count;
    return to_utf8(static_cast<int32_t>(code));
  }

  std::string_view source_;
  size_t place_ = 0;
  size_t counted_ = 0;  // line_ is the line of this place
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(with_plain_newlines(source)).run(); }

}  // namespace lanefold::jinja
