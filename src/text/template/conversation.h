#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "text/template/value.h"

namespace lanefold::jinja {

/// Renders some messages with the request's tools and variables. Gives nothing if the template refuses them.
using Trial = std::function<std::optional<Text>(const Sequence& messages)>;

struct Conversation {
  Sequence messages;
  std::set<std::string_view> notes;  // a sentence for each kind of change that the caller should hear of
};

/// Checks the messages, and rewrites those that the template would refuse, drop or misprint, by the rules of
/// docs/chat-templates.md. It learns what the template takes by trying it on short, fixed conversations, so the way in
/// which a message is written never depends on what the conversation says, and a cached prefix stays valid.
Conversation fit_conversation(const Value& messages, const Trial& trial);

Value make_message(const Text& role, const Value& content);

}  // namespace lanefold::jinja
