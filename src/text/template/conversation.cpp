#include "text/template/conversation.h"

#include <algorithm>
#include <array>

#include "text/template/from_json.h"
#include "text/template/operators.h"
#include "text/template/string_operations.h"

namespace lanefold::jinja {
namespace {

/// Templates spell special tokens as '<|' + role + '|>', so these count as their own text. Any other role is literal.
constexpr auto kKnownRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "tool", "function", "ipython", "model", "observation", "environment"});

constexpr std::string_view kMark = "lanefoldmark";

using Fields = std::initializer_list<std::pair<std::string_view, Value>>;

Value with(const Value& original, Fields fields) {
  auto dict = std::make_shared<Dict>();
  if (original.is<DictPointer>()) {
    for (const auto& [key, value] : original.dict().entries()) dict->set(key, value);
  }
  for (const auto& [key, value] : fields) dict->set(Text(key), value);
  return DictPointer(dict);
}

Value object(Fields fields) { return with(None{}, fields); }

Value field(const Value& owner, std::string_view key) {
  const Value* found = owner.is<DictPointer>() ? owner.dict().find(key) : nullptr;
  return found != nullptr ? *found : Value();
}

bool has_role(const Value& message, std::string_view role) { return field(message, "role").text().view() == role; }
bool is_instruction(const Value& message) { return has_role(message, "system") || has_role(message, "developer"); }
Value with_role(const Value& message, std::string_view role) { return with(message, {{"role", Text(role)}}); }

/// What a template does with the kinds of message that not all of them take. Each answer is found once, when needed.
class Habits {
 public:
  explicit Habits(const Trial& trial) : trial_(&trial) {}

  bool takes_first(std::string_view role) {
    return remember(formatted("first {}", role), [&] { return !chats() || shows_all({role, "user"}); });
  }

  bool takes_later(std::string_view role) {
    return remember(formatted("later {}", role), [&] {
      return !chats() || (shows_all({"system", "user", "assistant", role, "user"}) &&
                          shows_all({"system", role, "user"}) && shows_all({"user", role}));
    });
  }

  /// `content` is none or undefined.
  bool takes_as_no_content(const Value& content) {
    return remember(formatted("content {}", content.type_name()), [&] {
      const std::optional<Text> printed = try_call(content, needs_string_arguments() ? marked_json() : marked_object());
      const std::optional<Text> plain = try_roles({"user"});
      return printed && plain && count(*printed, "None") <= count(*plain, "None");
    });
  }

  bool takes_string_arguments() {
    return remember("string arguments", [&] { return shows_call(marked_json()); });
  }

  bool needs_string_arguments() {
    return remember("only string arguments", [&] { return !shows_call(marked_object()) && takes_string_arguments(); });
  }

 private:
  static Value marked_object() { return object({{"key", Text(kMark)}}); }
  static Value marked_json() { return Text(formatted(R"({{"key": "{}"}})", kMark)); }
  static size_t count(const Text& text, std::string_view word) { return split(text, Text(word), -1).size() - 1; }

  bool remember(const std::string& question, const std::function<bool()>& find_out) {
    const auto known = answers_.find(question);
    return known != answers_.end() ? known->second : answers_.emplace(question, find_out()).first->second;
  }

  /// A template that cannot even show a plain question tells nothing of itself in a trial.
  bool chats() {
    return remember("chats", [&] { return shows_all({"user"}); });
  }

  std::optional<Text> try_roles(std::initializer_list<std::string_view> roles) const {
    Sequence messages;
    for (const std::string_view role : roles) {
      messages.push_back(make_message(Text(role), Text(formatted("{}{}", kMark, messages.size()))));
    }
    return (*trial_)(messages);
  }

  bool shows_all(std::initializer_list<std::string_view> roles) const {
    const std::optional<Text> printed = try_roles(roles);
    size_t shown = 0;
    while (printed && search(printed->view(), formatted("{}{}", kMark, shown))) ++shown;
    return shown == roles.size();
  }

  std::optional<Text> try_call(const Value& content, const Value& arguments) const {
    const Value function = object({{"name", Text("probe")}, {"arguments", arguments}});
    // Mistral's templates insist on an id of nine characters.
    const Value call = object({{"id", Text("call00001")}, {"type", Text("function")}, {"function", function}});
    Value reply = object({{"role", Text("assistant")}, {"tool_calls", Sequence::of({call})}});
    if (!content.is<Undefined>()) reply = with(reply, {{"content", content}});
    return (*trial_)(Sequence::of({make_message(Text("user"), Text("question")), reply}));
  }

  bool shows_call(const Value& arguments) const {
    return std::ranges::any_of(std::array<Value, 2>{Text(), None{}}, [&](const Value& content) {
      const std::optional<Text> printed = try_call(content, arguments);
      return printed && search(printed->view(), kMark);
    });
  }

  const Trial* trial_;
  std::map<std::string, bool> answers_;
};

/// Two contents as one, with a blank line between them. Each is a string or a list of parts.
Value join_contents(const Value& first, const Value& second) {
  const Text gap("\n\n", Origin::literal);
  if (first.is<Text>() && second.is<Text>()) return operate(Operator::add, operate(Operator::add, first, gap), second);
  const auto parts = [](const Value& content) {
    return content.is<Text>() ? Sequence::of({object({{"type", Text("text")}, {"text", content}})}) : content;
  };
  return operate(Operator::add, operate(Operator::add, parts(first), parts(gap)), parts(second));
}

class Fitter {
 public:
  explicit Fitter(const Trial& trial) : habits_(trial) {}

  void add(Value message) {
    if (const Value calls = field(message, "tool_calls"); calls.is_list_or_tuple()) {
      Sequence fitted;
      for (const Value call : calls.items()) fitted.push_back(fit_call(call));
      message = with(message, {{"tool_calls", fitted}});
    }
    if (const Value content = field(message, "content"); content.is<None>() || content.is<Undefined>()) {
      if (!has_role(message, "assistant") || !habits_.takes_as_no_content(content)) {
        message = with(message, {{"content", Text()}});
      }
    }
    if (is_instruction(message)) return add_instruction(std::move(message));
    place(message, std::exchange(after_folded_, false));
  }

  Conversation finish() && {
    Sequence messages;
    for (Value& message : messages_) messages.push_back(std::move(message));
    return {messages, std::move(notes_)};
  }

 private:
  Value fit_call(const Value& call) {
    if (const Value function = field(call, "function"); function.is<DictPointer>()) {
      return with(call, {{"function", fit_call(function)}});
    }
    const Value arguments = field(call, "arguments");
    if (!arguments.is<Text>() || habits_.needs_string_arguments()) return call;
    if (strip(arguments.text(), Side::both).empty()) return with(call, {{"arguments", object({})}});
    if (const std::optional<Value> parsed = parse_json_object(arguments.text().view())) {
      return with(call, {{"arguments", *parsed}});
    }
    if (habits_.takes_string_arguments()) return call;
    notes_.insert(R"(a tool call's arguments are not a JSON object, so the chat template got {"arguments": the text})");
    return with(call, {{"arguments", object({{"arguments", arguments}})}});
  }

  bool takes_here(std::string_view role) {
    return messages_.empty() ? habits_.takes_first(role) : habits_.takes_later(role);
  }

  void add_instruction(Value message) {
    if (has_role(message, "developer") && !takes_here("developer")) {
      notes_.insert("the chat template has no place for a developer message, so it counts as a system message");
      message = with_role(message, "system");
    }
    if (has_role(message, "developer") || takes_here("system")) {
      after_folded_ = false;
      messages_.push_back(std::move(message));
    } else if (messages_.size() == 1 && is_instruction(messages_[0])) {
      notes_.insert("the chat template takes one opening system message, so the next was joined to it");
      join_to_last(message);
    } else {
      notes_.insert(
          "the chat template has no place for a system message where one stands, so it is said in the user's turn");
      place(with_role(message, "user"), true);
      after_folded_ = true;
    }
  }

  /// Strict templates want the roles to alternate, so a folded message shares its turn with the user's beside it.
  void place(const Value& message, bool may_join) {
    if (may_join && has_role(message, "user") && !messages_.empty() && has_role(messages_.back(), "user")) {
      join_to_last(message);
    } else {
      messages_.push_back(message);
    }
  }

  void join_to_last(const Value& message) {
    Value& last = messages_.back();
    last = with(last, {{"content", join_contents(field(last, "content"), field(message, "content"))}});
  }

  Habits habits_;
  std::vector<Value> messages_;
  std::set<std::string_view> notes_;
  bool after_folded_ = false;
};

}  // namespace

Value make_message(const Text& role, const Value& content) { return object({{"role", role}, {"content", content}}); }

Conversation fit_conversation(const Value& messages, const Trial& trial) {
  if (!messages.is_list_or_tuple() || !messages.is_true())
    refuse("a conversation must be an array of at least one message");
  Fitter fitter(trial);
  size_t number = 0;
  for (const Value message : messages.items()) {
    ++number;
    const Value role = field(message, "role");
    if (!role.is<Text>()) refuse("message {} must be an object with a string for its \"role\"", number);
    const auto* known = std::ranges::find(kKnownRoles, role.text().view());
    fitter.add(known == kKnownRoles.end() ? message : with_role(message, *known));
  }
  return std::move(fitter).finish();
}

}  // namespace lanefold::jinja
