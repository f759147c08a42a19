#include "server/served_model.h"

#include <nlohmann/json.hpp>

#include "server/explained_tools.h"

namespace lanefold::server {

/// Most templates know the switch by the first name, and DeepSeek's by the second.
Json thinking_variables(bool on) { return {{"enable_thinking", on}, {"thinking", on}}; }

namespace {

bool tells_apart(const ChatTemplate& chat_template, const Json& first, const Json& second) {
  const auto printed = [&](const Json& variables) {
    const std::vector<ChatMessage> question{{"user", "Why?"}};
    const Result<Prompt> prompt = chat_template.render(question, {.variables = &variables, .now = 0});
    return prompt ? prompt->text : "";
  };
  return printed(first) != printed(second);
}

Json message_for_template(const Message& message, const ReplyFormat& format) {
  Json json = {{"role", message.role}, {"content", message.content}};
  if (!message.name.empty()) json["name"] = message.name;
  if (!message.call_id.empty()) json["tool_call_id"] = message.call_id;
  if (!message.reasoning.empty()) {
    json["reasoning_content"] = message.reasoning;
    // gpt-oss's template has its own word, and refuses a call that has both reasoning and content.
    const bool has_room = message.calls.empty() || message.content.empty();
    if (format.calls == CallSyntax::channels && has_room) json["thinking"] = message.reasoning;
  }
  for (const auto& [id, name, arguments] : message.calls) {
    json["tool_calls"].push_back(
        {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
  }
  return json;
}

Json variables_for(const ChatStyle& style, const Chat& chat, std::vector<std::string>& ignored_fields) {
  Json variables = style.variables ? *style.variables : Json::object();
  if (chat.thinking && style.switches_thinking) variables.update(thinking_variables(chat.thinking->value));
  const bool switched_off = style.switches_thinking && chat.thinking && !chat.thinking->value;
  if (chat.effort && style.takes_effort && !switched_off) variables["reasoning_effort"] = chat.effort->value;
  if (chat.variables) variables.update(*chat.variables);

  // One field may give both settings, and then either use is an effect.
  const bool one_field = chat.thinking && chat.effort && chat.thinking->field == chat.effort->field;
  if (chat.thinking && !style.switches_thinking && !(one_field && style.takes_effort)) {
    ignored_fields.push_back(chat.thinking->field);
  }
  if (chat.effort && !style.takes_effort && !one_field) ignored_fields.push_back(chat.effort->field);
  return variables;
}

}  // namespace

ChatStyle::ChatStyle(ChatTemplate given, std::shared_ptr<const Json> defaults)
    : chat_template(std::move(given)),
      variables(std::move(defaults)),
      format(detect_reply_format(chat_template)),
      explains_tools(format.calls == CallSyntax::none),
      switches_thinking(tells_apart(chat_template, thinking_variables(true), thinking_variables(false))),
      takes_effort(tells_apart(chat_template, {{"reasoning_effort", "low"}}, {{"reasoning_effort", "high"}})) {
  if (explains_tools) format = reply_format(CallSyntax::hermes);
}

Result<Tokenizer> ServedModel::need_tokenizer() const {
  if (tokenizer) return *tokenizer;
  return fail(ErrorKind::unsupported, "{} has no tokenizer; send token ids to /v1/completions", name);
}

Result<Prompt> ServedModel::render(Job& job) const {
  if (!style) {
    return fail(ErrorKind::unsupported,
                "{} has no chat template; use /v1/completions, or start the server with --chat-template-file", name);
  }
  Chat& chat = *job.chat;
  const Json* tools = chat.tools.get();
  if (style->explains_tools) {
    if (tools != nullptr) job.notes.emplace_back("the chat template has no tools, so the system message explains them");
    chat.messages = with_tools_as_text(std::move(chat.messages), std::exchange(tools, nullptr));
  }
  Json messages = Json::array();
  for (const Message& message : std::span(chat.messages).first(chat.messages.size() - (chat.continues ? 1 : 0))) {
    messages.push_back(message_for_template(message, style->format));
  }
  const Json variables = variables_for(*style, chat, job.ignored_fields);
  const auto keep_note = [&](std::string_view note) { job.notes.emplace_back(note); };
  Prompt prompt =
      TRY(style->chat_template.render(messages, {.tools = tools, .variables = &variables, .on_fold = keep_note}));
  if (!chat.continues || chat.messages.back().content.empty()) return prompt;

  if (style->format.calls == CallSyntax::channels || style->format.opens_reasoning(prompt.text)) {
    return fail(ErrorKind::unsupported,
                "{} reasons before it answers, so it cannot go on from an assistant's message; switch thinking off",
                name);
  }
  const size_t start = prompt.text.size();
  prompt.text += chat.messages.back().content;
  prompt.literal.push_back({start, prompt.text.size()});
  return prompt;
}

Result<std::vector<TokenId>> ServedModel::encode(const RawPrompt& prompt) const {
  if (prompt == RawPrompt{""} && tokenizer && tokenizer->bos()) return std::vector{*tokenizer->bos()};
  std::vector<TokenId> tokens;
  for (const auto& part : prompt) {
    if (const TokenId* id = std::get_if<TokenId>(&part)) {
      tokens.push_back(*id);
      continue;
    }
    const Tokenizer encoder = TRY(need_tokenizer());
    const std::vector<TokenId> ids = TRY(encoder.encode(std::get<std::string>(part), &part == &prompt.front()));
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }
  return tokens;
}

}  // namespace lanefold::server
