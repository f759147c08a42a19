#include "server/explained_tools.h"

#include <nlohmann/json.hpp>

namespace lanefold::server {
namespace {

void add_paragraph(std::string& text, const std::string& more) { text += text.empty() ? more : "\n" + more; }

std::string explanation_of(const Json& tools) {
  std::string text = "You can call these functions:\n";
  for (const Json& tool : tools) text += tool["function"].dump() + "\n";
  return text + "To call one, write:\n<tool_call>\n{\"name\": NAME, \"arguments\": {...}}\n</tool_call>";
}

}  // namespace

std::vector<Message> with_tools_as_text(std::vector<Message> messages, const Json* tools) {
  std::vector<Message> plain;
  if (tools != nullptr) {
    if (messages.front().role != "system") messages.insert(messages.begin(), {.role = "system"});
    add_paragraph(messages.front().content, explanation_of(*tools));
  }
  bool after_result = false;
  for (Message& message : messages) {
    for (const ToolCall& call : std::exchange(message.calls, {})) {
      add_paragraph(message.content, formatted("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>",
                                               call.name, call.arguments));
    }
    const bool is_result = message.role == "tool";
    if (is_result) message = {.role = "user", .content = "<tool_response>\n" + message.content + "\n</tool_response>"};
    if (std::exchange(after_result, is_result) && message.role == "user") {
      add_paragraph(plain.back().content, message.content);  // strict templates want the roles to alternate
    } else {
      plain.push_back(std::move(message));
    }
  }
  return plain;
}

}  // namespace lanefold::server
