// Calls whose arguments are written as JSON, which is passed on as it comes.

#include <nlohmann/json.hpp>

#include "text/reply/reader.h"

namespace lanefold::reply {
namespace {

/// Follows the strings and brackets of JSON without checking it.
class Nesting {
 public:
  void push(char byte) {
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    } else {
      in_string_ = byte == '"';
      if (byte == '{' || byte == '[') ++depth_;
      if (byte == '}' || byte == ']') --depth_;
    }
  }

  bool in_string() const { return in_string_; }
  bool outside() const { return depth_ <= 0 && !in_string_; }

 private:
  int64_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

std::string string_spelt_by(std::string_view json) {
  const Result<Json> value = parse_json(json);
  return value && value->is_string() ? value->get<std::string>() : "";
}

class JsonCalls final : public Reader {
 public:
  JsonCalls(CallSyntax syntax, const Tools& tools, PieceWriter& out)
      : syntax_(syntax == CallSyntax::mistral_list ? CallSyntax::mistral : syntax), tools_(tools), out_(out) {}

  Markers markers() const override {
    if (place_ == Place::bare_name || place_ == Place::call_id) return {"[ARGS]", "[CALL_ID]"};
    // In a string the marker is part of a value. Elsewhere it ends even a call that lacks its last brace.
    return syntax_ == CallSyntax::hermes && !nesting_.in_string() ? Markers{"</tool_call>"} : Markers{};
  }

  Verdict take(std::string_view symbol) override {
    if (symbol == "</tool_call>") {
      finish();
      return Verdict::last;
    }
    switch (place_) {
      case Place::before: return take_before(symbol);
      case Place::key: return take_key(symbol[0]);
      case Place::value: return take_value(symbol[0]);
      case Place::after: return take_after(symbol);
      case Place::bare_name:
      case Place::call_id: return take_bare_name(symbol);
      case Place::bare_arguments: return take_bare_arguments(symbol);
    }
    __builtin_unreachable();
  }

  /// An object that follows a call, and is none itself, belongs to the answer.
  void finish() override {
    if (follows_call_ && !call_.named) out_.answer(call_.written);
  }

 private:
  enum class Place { before, key, value, after, bare_name, call_id, bare_arguments };

  struct Call {
    std::string written;  // until it is named
    bool named = false;
    bool has_arguments = false;
    std::string early_arguments;  // those that came before the name
  };

  Verdict take_before(std::string_view symbol) {
    if (symbol == "{") return begin_object();
    if (is_blank(symbol) || (syntax_ == CallSyntax::mistral && symbol == "[")) return Verdict::taken;
    if (syntax_ != CallSyntax::mistral) return Verdict::not_mine;
    place_ = Place::bare_name;
    return take_bare_name(symbol);
  }

  Verdict take_after(std::string_view symbol) {
    if (symbol == "{") return begin_object();
    if (symbol == "]" && syntax_ == CallSyntax::mistral) return Verdict::last;
    return is_blank(symbol) || symbol == "," || symbol == ";" ? Verdict::taken : Verdict::not_mine;
  }

  Verdict begin_object() {
    follows_call_ = call_.named;
    call_ = {.written = "{"};
    place_ = Place::key;
    return Verdict::taken;
  }

  Verdict give_up() {
    finish();
    return Verdict::last;
  }

  Verdict take_key(char byte) {
    if (!call_.named) call_.written += byte;
    if (byte == '}' && nesting_.outside()) return end_object();
    if (byte == ':' && nesting_.outside()) {
      key_ = string_spelt_by(std::exchange(text_, {}));
      place_ = Place::value;
    } else {
      nesting_.push(byte);
      text_ += byte;
    }
    return Verdict::taken;
  }

  Verdict take_value(char byte) {
    if (!call_.named) call_.written += byte;
    if ((byte == ',' || byte == '}') && nesting_.outside()) {
      if (!end_member()) return give_up();
      place_ = Place::key;
      return byte == '}' ? end_object() : Verdict::taken;
    }
    if (nesting_.outside() && is_blank({&byte, 1})) return Verdict::taken;
    nesting_.push(byte);
    if (text_.empty() && byte == '{' && in_arguments()) passing_on_ = true;
    if (passing_on_) {
      write_arguments({&byte, 1});
    } else {
      text_ += byte;
    }
    return Verdict::taken;
  }

  bool in_arguments() const { return (key_ == "arguments" || key_ == "parameters") && !call_.has_arguments; }

  void write_arguments(std::string_view text) {
    call_.has_arguments = call_.has_arguments || !text.empty();
    if (call_.named) {
      out_.arguments(text);
    } else {
      call_.early_arguments += text;
    }
  }

  /// Whether the object may still be a call.
  bool end_member() {
    passing_on_ = false;
    const std::string value = string_spelt_by(std::exchange(text_, {}));
    if (in_arguments()) write_arguments(value);  // some models quote their arguments
    if (key_ != "name" || call_.named) return true;
    // No marker comes before Llama's calls, so only a known name tells one from an answer in JSON.
    if (syntax_ == CallSyntax::llama ? !tools_.has(value) : !is_tool_name(value)) return false;
    call_.named = true;
    out_.call(value);
    out_.arguments(call_.early_arguments);
    return true;
  }

  Verdict end_object() {
    if (!call_.named) return give_up();
    if (!call_.has_arguments) out_.arguments("{}");
    text_.clear();
    place_ = Place::after;
    return Verdict::taken;
  }

  Verdict take_bare_name(std::string_view symbol) {
    if (symbol == "[ARGS]" && !text_.empty()) {
      out_.call(text_);
      place_ = Place::bare_arguments;
    } else if (symbol == "[CALL_ID]") {
      place_ = Place::call_id;
    } else if (!is_tool_name(symbol) || (place_ == Place::bare_name && !is_tool_name(text_.append(symbol)))) {
      return Verdict::not_mine;
    }
    return Verdict::taken;
  }

  Verdict take_bare_arguments(std::string_view symbol) {
    if (nesting_.outside() && is_blank(symbol)) return Verdict::taken;
    if (nesting_.outside() && symbol != "{") return Verdict::not_mine;
    nesting_.push(symbol[0]);
    out_.arguments(symbol);
    return nesting_.outside() ? Verdict::last : Verdict::taken;
  }

  CallSyntax syntax_;
  const Tools& tools_;
  PieceWriter& out_;
  Place place_ = Place::before;
  Call call_;
  bool follows_call_ = false;
  Nesting nesting_;  // within one key or value
  std::string key_;
  std::string text_;  // of the key, the value or the bare name under way
  bool passing_on_ = false;
};

}  // namespace

std::unique_ptr<Reader> read_json_calls(CallSyntax syntax, const Tools& tools, PieceWriter& out) {
  return std::make_unique<JsonCalls>(syntax, tools, out);
}

}  // namespace lanefold::reply
