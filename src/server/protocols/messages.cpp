// Anthropic's /v1/messages.

#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/protocols/protocol.h"
#include "server/protocols/structure_fields.h"

namespace lanefold::server {
namespace {

/// The results of tools are blocks of a user's turn here, and messages of their own for a template.
void read_turn(const Fields& turn, std::vector<Message>& messages) {
  turn.require("role");
  turn.require("content");
  Message message{.role = turn.word("role", {"user", "assistant", "system"})};
  if (const Json* content = turn.peek("content"); content == nullptr || !content->is_array()) {
    message.content = turn.required_text("content");
    return messages.push_back(std::move(message));
  }
  bool has_results = false;
  for (const Fields& block : turn.objects("content")) {
    const std::string type = block.required_text("type");
    if (type == "tool_result") {
      has_results = true;
      messages.push_back(
          {.role = "tool", .content = read_content(block, "content"), .call_id = block.required_text("tool_use_id")});
    } else if (type == "tool_use") {
      const Json* input = block.value("input");
      if (input == nullptr || !input->is_object()) return block.refuse("input", "must be an object");
      message.calls.push_back({block.required_text("id"), block.required_text("name"), to_text(*input)});
    } else if (type == "thinking") {
      block.skip({"signature"});
      message.reasoning += block.required_text("thinking");
    } else if (type != "redacted_thinking") {
      append_text_part(block, message.content);
    }
  }
  if (!has_results || !message.content.empty()) messages.push_back(std::move(message));
}

void read_anthropic_tools(const Fields& body, Chat& chat) {
  Json tools = Json::array();
  for (const Fields& tool : body.objects("tools")) {
    if (tool.text("type").value_or("custom") != "custom") tool.lack("type", "other than 'custom'");
    tools.push_back(read_function(tool, "input_schema", chat));
  }
  const Fields choice = body.object("tool_choice");
  const std::string type = choice.word("type", {"auto", "none", "any", "tool"});
  chat.must_call = type == "any" || type == "tool";
  if (type == "tool") chat.only_tool = choice.required_text("name");
  if (type != "none") set_tools(body, std::move(tools), chat);
  chat.one_call = choice.flag("disable_parallel_tool_use").value_or(false);
}

void read_messages(const Fields& body, const Defaults& /*defaults*/, Job& job) {
  Chat& chat = job.chat.emplace();
  if (std::string system = read_content(body, "system"); !system.empty()) {
    chat.messages.push_back({.role = "system", .content = std::move(system)});
  }
  const std::vector<Fields> turns = body.objects("messages");
  if (turns.empty()) return body.refuse("messages", "must hold at least one message");
  for (const Fields& turn : turns) read_turn(turn, chat.messages);
  chat.continues = !chat.messages.empty() && chat.messages.back().role == "assistant";
  read_anthropic_tools(body, chat);

  const std::string thinking = body.object("thinking").word("type", {"enabled", "adaptive", "disabled"});
  if (!thinking.empty()) chat.thinking = {thinking != "disabled", "thinking"};
  const Fields output = body.object("output_config");
  const std::string effort = output.word("effort", {"low", "medium", "high", "xhigh", "max"});
  if (!effort.empty()) chat.effort = {effort, output.path_of("effort")};
  read_output_format(output.object("format"), job);
  read_output_format(body.object("output_format"), job);

  read_max_tokens(body, "max_tokens", job);
  read_stops(body, "stop_sequences", job);
}

class MessageWriter final : public Writer {
 public:
  using Writer::Writer;

  Json whole() const override {
    Json message = message_so_far();
    for (const Block& block : completion().blocks) message["content"].push_back(content_of(block));
    message["account"] = account();
    return message;
  }

  void begin() override { send_named({{"type", "message_start"}, {"message", message_so_far()}}); }
  void ping() override { send_named({{"type", "ping"}}); }

  void opened(int /*completion*/, const Block& block) override {
    send_named({{"type", "content_block_start"}, {"index", last_index()}, {"content_block", content_of(block)}});
  }

  void grew(int /*completion*/, const Block& block, std::string_view text) override {
    Json delta = {{"type", "text_delta"}, {"text", text}};
    if (block.kind == Piece::Kind::reasoning) delta = {{"type", "thinking_delta"}, {"thinking", text}};
    if (block.kind == Piece::Kind::call) delta = {{"type", "input_json_delta"}, {"partial_json", text}};
    send_named({{"type", "content_block_delta"}, {"index", last_index()}, {"delta", std::move(delta)}});
  }

  void closed(int /*completion*/, const Block& /*block*/) override {
    send_named({{"type", "content_block_stop"}, {"index", last_index()}});
  }

  void end() override {
    send_named({{"type", "message_delta"}, {"delta", stop()}, {"usage", usage()}, {"account", account()}});
    send_named({{"type", "message_stop"}});
  }

  void fail(const Problem& problem) override { send_named(error_body(problem, Dialect::anthropic)); }

 private:
  const Completion& completion() const { return transcript_.completions[0]; }
  size_t last_index() const { return completion().blocks.size() - 1; }

  /// The input must be an object, even if the model wrote none or was cut short.
  static Json input_of(const std::string& arguments) {
    if (arguments.empty()) return Json::object();
    const Result<Json> input = parse_json(arguments);
    return input && input->is_object() ? *input : Json{{"arguments", arguments}};
  }

  static Json content_of(const Block& block) {
    if (block.kind == Piece::Kind::answer) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Piece::Kind::reasoning)
      return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    return {{"type", "tool_use"}, {"id", block.id}, {"name", block.name}, {"input", input_of(block.text)}};
  }

  Json stop_reason() const {
    switch (completion().ending) {
      case Ending::none: return nullptr;
      case Ending::end_of_text: return "end_turn";
      case Ending::stop_string: return "stop_sequence";
      case Ending::tool_calls: return "tool_use";
      case Ending::max_tokens: return "max_tokens";
      case Ending::context_full: return "model_context_window_exceeded";
    }
    __builtin_unreachable();
  }

  Json stop() const {
    const std::string& sequence = completion().stop_string;
    return {{"stop_reason", stop_reason()}, {"stop_sequence", sequence.empty() ? Json() : Json(sequence)}};
  }

  /// Here the input leaves out what came from the cache.
  Json usage() const {
    const JobAccount& account = transcript_.account;
    return {{"input_tokens", account.prompt_tokens - account.reused_tokens},
            {"cache_read_input_tokens", account.reused_tokens},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", account.generated_tokens}};
  }

  Json message_so_far() const {
    Json message = {{"id", "msg_" + transcript_.id}, {"type", "message"},        {"role", "assistant"},
                    {"model", transcript_.model},    {"content", Json::array()}, {"usage", usage()}};
    message.update(stop());
    return message;
  }
};

}  // namespace

const Protocol kMessages{read_messages, make<MessageWriter>};

}  // namespace lanefold::server
