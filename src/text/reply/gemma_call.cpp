// Gemma's arguments are JSON with bare keys, and with a token for a quote, inside which nothing is escaped.
// Under a grammar it writes JSON's own strings, which are passed on.
//
//   call:NAME{path:<|"|>a "b"<|"|>,lines:[1,2]}<tool_call|>

#include "text/reply/reader.h"

namespace lanefold::reply {
namespace {

constexpr std::string_view kGemmaQuote = R"(<|"|>)";
constexpr std::string_view kGemmaCallEnd = "<tool_call|>";

class GemmaCall final : public Reader {
 public:
  explicit GemmaCall(PieceWriter& out) : out_(out) {}

  Markers markers() const override {
    if (place_ == Place::before) return {"call:"};
    if (place_ == Place::json_string) return {};
    return place_ == Place::string ? Markers{kGemmaQuote} : Markers{kGemmaQuote, kGemmaCallEnd};
  }

  Verdict take(std::string_view symbol) override {
    if (symbol == kGemmaCallEnd) return Verdict::last;
    const bool quoted = place_ == Place::string || place_ == Place::bare_key || place_ == Place::json_string;
    if (is_blank(symbol) && !quoted) return Verdict::taken;
    switch (place_) {
      case Place::before: place_ = Place::name; return symbol == "call:" ? Verdict::taken : Verdict::not_mine;
      case Place::name: return take_name(symbol);
      case Place::structure: return take_structure(symbol);
      case Place::bare_key: return take_quoted(symbol, ":", "\":");
      case Place::string: return take_quoted(symbol, kGemmaQuote, "\"");
      case Place::json_string: return take_json_string(symbol);
      case Place::after: return Verdict::not_mine;
    }
    __builtin_unreachable();
  }

 private:
  enum class Place { before, name, structure, bare_key, string, json_string, after };

  Verdict take_name(std::string_view symbol) {
    if (symbol != "{" || name_.empty()) return is_tool_name(name_.append(symbol)) ? Verdict::taken : Verdict::not_mine;
    out_.call(name_);
    place_ = Place::structure;
    return take_structure(symbol);
  }

  Verdict take_structure(std::string_view symbol) {
    const bool at_key = std::exchange(key_is_next_, false) && symbol != "}" && symbol != "\"";
    if (symbol == kGemmaQuote || at_key) {
      out_.arguments("\"");
      place_ = symbol == kGemmaQuote ? Place::string : Place::bare_key;
      return symbol == kGemmaQuote ? Verdict::taken : Verdict::again;
    }
    out_.arguments(symbol);
    if (symbol == "\"") place_ = Place::json_string;
    if (symbol == "{" || symbol == "[") open_ += symbol;
    if (symbol == "}" || symbol == "]") open_.pop_back();
    if (open_.empty()) place_ = Place::after;
    key_is_next_ = symbol == "{" || (symbol == "," && open_.ends_with('{'));
    return Verdict::taken;
  }

  Verdict take_quoted(std::string_view symbol, std::string_view end, std::string_view end_in_json) {
    out_.arguments(symbol == end ? std::string(end_in_json) : json_escaped(symbol));
    if (symbol == end) place_ = Place::structure;
    return Verdict::taken;
  }

  Verdict take_json_string(std::string_view symbol) {
    out_.arguments(symbol);
    if (symbol == "\"" && !escaped_) place_ = Place::structure;
    escaped_ = !escaped_ && symbol == "\\";
    return Verdict::taken;
  }

  PieceWriter& out_;
  Place place_ = Place::before;
  std::string name_;
  std::string open_;  // the brackets around this place
  bool key_is_next_ = false;
  bool escaped_ = false;
};

}  // namespace

std::unique_ptr<Reader> read_gemma_call(PieceWriter& out) { return std::make_unique<GemmaCall>(out); }

}  // namespace lanefold::reply
