// Calls whose values are bare text between tags. They are rewritten as JSON, strings as they come.
//
//   Qwen:  <function=NAME> <parameter=KEY>\nVALUE\n</parameter> </function> </tool_call>
//   GLM:   NAME <arg_key>KEY</arg_key> <arg_value>VALUE</arg_value> </tool_call>

#include "text/reply/reader.h"

namespace lanefold::reply {
namespace {

// A value that lacks its last line end still ends where these show that the tag is not merely mentioned.
constexpr std::string_view kBeforeParameter = "</parameter>\n<parameter=";
constexpr std::string_view kBeforeEnd = "</parameter>\n</function>";

class XmlCall final : public Reader {
 public:
  XmlCall(CallSyntax syntax, const Tools& tools, PieceWriter& out)
      : qwen_(syntax == CallSyntax::qwen_xml), tools_(tools), out_(out) {}

  Markers markers() const override {
    switch (place_) {
      case Place::before: return qwen_ ? Markers{"<function="} : Markers{};
      case Place::name: return {};
      case Place::between:
        return qwen_ ? Markers{"<parameter=", "</function>", "</tool_call>"} : Markers{"<arg_key>", "</tool_call>"};
      case Place::key: return qwen_ ? Markers{} : Markers{"</arg_key>"};
      case Place::before_value: return {qwen_ ? "\n</parameter>" : "<arg_value>"};
      case Place::value:
        return value_end_.starts_with('\n') ? Markers{value_end_, kBeforeParameter, kBeforeEnd} : Markers{value_end_};
      case Place::after: return {"</tool_call>"};
    }
    __builtin_unreachable();
  }

  Verdict take(std::string_view symbol) override {
    switch (place_) {
      case Place::before: return take_before(symbol);
      case Place::name: return take_name(symbol);
      case Place::between: return take_between(symbol);
      case Place::key: return take_key(symbol);
      case Place::before_value: return take_before_value(symbol);
      case Place::value: return take_value(symbol);
      case Place::after:
        if (symbol == "</tool_call>") return Verdict::last;
        return is_blank(symbol) ? Verdict::taken : Verdict::not_mine;
    }
    __builtin_unreachable();
  }

  /// A value that is cut short is passed on as far as it came, and the object is left open.
  void finish() override {
    if (place_ == Place::value && !is_text_) out_.arguments(text_);
  }

 private:
  enum class Place { before, name, between, key, before_value, value, after };

  Verdict go_to(Place place) {
    place_ = place;
    return Verdict::taken;
  }

  Verdict take_before(std::string_view symbol) {
    if (is_blank(symbol)) return Verdict::taken;
    place_ = Place::name;
    if (qwen_) return symbol == "<function=" ? Verdict::taken : Verdict::not_mine;
    return take_name(symbol);
  }

  Verdict take_name(std::string_view symbol) {
    if (is_tool_name(name_ + std::string(symbol))) {
      name_ += symbol;
      return Verdict::taken;
    }
    // A space follows a word of prose too, as in "the <tool_call> tag is".
    const bool ends_glm_name = symbol == "\n" || symbol == "<" || (is_blank(symbol) && tools_.has(name_));
    if (name_.empty() || (qwen_ ? symbol != ">" : !ends_glm_name)) return Verdict::not_mine;
    out_.call(name_);
    out_.arguments("{");
    place_ = Place::between;
    return symbol == "<" ? Verdict::again : Verdict::taken;
  }

  Verdict take_between(std::string_view symbol) {
    if (is_blank(symbol)) return Verdict::taken;
    if (symbol == "<parameter=" || symbol == "<arg_key>") return go_to(Place::key);
    out_.arguments("}");
    if (symbol == "</function>") return go_to(Place::after);
    return symbol == "</tool_call>" ? Verdict::last : Verdict::not_mine;
  }

  Verdict take_key(std::string_view symbol) {
    if (symbol != (qwen_ ? ">" : "</arg_key>")) {
      text_ += symbol;
      return Verdict::taken;
    }
    key_ = without_blanks_around(text_);
    text_.clear();
    is_text_ = tools_.takes_any_text(name_, key_);
    out_.arguments(formatted(R"({}"{}": {})", members_++ > 0 ? ", " : "", json_escaped(key_), is_text_ ? "\"" : ""));
    return go_to(Place::before_value);
  }

  /// Exactly one line end on each side of Qwen's values is layout. A value that has lines of its own may mention the
  /// tag.
  Verdict take_before_value(std::string_view symbol) {
    if (!qwen_ && is_blank(symbol)) return Verdict::taken;
    place_ = Place::value;
    if (!qwen_) {
      value_end_ = "</arg_value>";
    } else {
      value_end_ = symbol.starts_with('\n') ? "\n</parameter>" : "</parameter>";
    }
    return symbol == "\n" || symbol == "<arg_value>" ? Verdict::taken : Verdict::again;
  }

  Verdict take_value(std::string_view symbol) {
    if (symbol == value_end_ || symbol == kBeforeParameter || symbol == kBeforeEnd) {
      out_.arguments(is_text_ ? "\"" : tools_.to_json(name_, key_, std::exchange(text_, {})));
      place_ = Place::between;
      return symbol == value_end_ ? Verdict::taken : take_between(symbol.substr(symbol.rfind('<')));
    }
    if (is_text_) {
      out_.arguments(json_escaped(symbol));
    } else {
      text_ += symbol;
    }
    return Verdict::taken;
  }

  bool qwen_;
  const Tools& tools_;
  PieceWriter& out_;
  Place place_ = Place::before;
  std::string name_;
  std::string key_;
  std::string text_;  // of the key under way, or of a value whose type is open
  std::string_view value_end_;
  bool is_text_ = false;
  size_t members_ = 0;
};

}  // namespace

std::unique_ptr<Reader> read_xml_call(CallSyntax syntax, const Tools& tools, PieceWriter& out) {
  return std::make_unique<XmlCall>(syntax, tools, out);
}

}  // namespace lanefold::reply
