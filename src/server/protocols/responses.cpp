// OpenAI's /v1/responses. Nothing is stored, so a client sends the whole conversation each time.

#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/protocols/protocol.h"
#include "server/protocols/structure_fields.h"

namespace lanefold::server {
namespace {

/// Reasoning, text and calls are items of their own here, and one turn for a template.
Message& assistant_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "assistant") messages.push_back({.role = "assistant"});
  return messages.back();
}

void append_line(std::string& text, const std::string& more) { text += text.empty() ? more : "\n" + more; }

void read_item(const Fields& item, std::vector<Message>& messages) {
  item.skip({"id", "status"});
  const std::string type = item.text("type").value_or("message");
  if (type == "message") {
    item.require("role");
    item.require("content");
    const std::string role = item.word("role", {"system", "developer", "user", "assistant"});
    if (role == "assistant") return append_line(assistant_turn(messages).content, read_content(item, "content"));
    messages.push_back({.role = role, .content = read_content(item, "content")});
  } else if (type == "reasoning") {
    item.skip({"summary"});
    append_line(assistant_turn(messages).reasoning, read_content(item, "content"));
  } else if (type == "function_call") {
    assistant_turn(messages).calls.push_back(
        {item.required_text("call_id"), item.required_text("name"), item.required_text("arguments")});
  } else if (type == "function_call_output") {
    item.require("output");
    messages.push_back(
        {.role = "tool", .content = read_content(item, "output"), .call_id = item.required_text("call_id")});
  } else {
    item.lack("type", formatted("'{:.64}'", type));
  }
}

void read_response(const Fields& body, const Defaults& /*defaults*/, Job& job) {
  Chat& chat = job.chat.emplace();
  if (const std::optional<std::string> instructions = body.text("instructions")) {
    chat.messages.push_back({.role = "system", .content = *instructions});
  }
  if (const Json* input = body.peek("input"); input != nullptr && input->is_array()) {
    if (input->empty()) body.refuse("input", "must hold at least one item");
    for (const Fields& item : body.objects("input")) read_item(item, chat.messages);
  } else {
    chat.messages.push_back({.role = "user", .content = body.required_text("input")});
  }
  if (body.peek("prompt") != nullptr) body.lack("prompt", "(a stored template)");
  if (body.flag("store").value_or(false)) body.ignore("store");

  read_openai_tools(body, "", chat);
  read_effort(body.object("reasoning"), "effort", chat);
  read_output_format(body.object("text").object("format"), job);
  read_max_tokens(body, "max_output_tokens", job);
}

class ResponseWriter final : public Writer {
 public:
  using Writer::Writer;

  Json whole() const override { return response(completion().cut_short() ? "incomplete" : "completed"); }

  void begin() override {
    for (const char* type : {"created", "in_progress"}) send_event(type, {{"response", response("in_progress")}});
  }

  void opened(int /*completion*/, const Block& block) override {
    Json item = item_at(last_index(), "in_progress");
    if (block.kind != Piece::Kind::call) item["content"].clear();
    send_event("output_item.added", {{"output_index", last_index()}, {"item", std::move(item)}});
    if (block.kind != Piece::Kind::call) send_about(block, "content_part.added", {{"part", part_of(block)}});
  }

  void grew(int /*completion*/, const Block& block, std::string_view text) override {
    send_about_text(block, "delta", {{"delta", text}});
  }

  void closed(int /*completion*/, const Block& block) override {
    if (block.kind == Piece::Kind::call) {
      send_about_text(block, "done", {{"name", block.name}, {"arguments", block.text}});
    } else {
      send_about_text(block, "done", {{"text", block.text}});
      send_about(block, "content_part.done", {{"part", part_of(block)}});
    }
    send_event("output_item.done", {{"output_index", last_index()}, {"item", finished_item_at(last_index())}});
  }

  void end() override { send_event(completion().cut_short() ? "incomplete" : "completed", {{"response", whole()}}); }

  /// The official client raises an error on the first event, and agents wait for the second.
  void fail(const Problem& problem) override {
    Json event = error_body(problem, Dialect::openai);
    event.update({{"type", "error"},
                  {"sequence_number", sequence_++},
                  {"code", problem.code},
                  {"message", problem.message},
                  {"param", nullptr}});
    send_named(event);
    Json failed = response("failed");
    failed["error"] = {{"code", "server_error"}, {"message", problem.message}};
    send_event("failed", {{"response", std::move(failed)}});
  }

 private:
  const Completion& completion() const { return transcript_.completions[0]; }
  size_t last_index() const { return completion().blocks.size() - 1; }

  std::string id_at(size_t index) const {
    const Piece::Kind kind = completion().blocks[index].kind;
    const char* prefix = kind == Piece::Kind::reasoning ? "rs" : "msg";
    return formatted("{}_{}{}", kind == Piece::Kind::call ? "fc" : prefix, transcript_.id, index);
  }

  static Json part_of(const Block& block) {
    if (block.kind == Piece::Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
  }

  Json item_at(size_t index, std::string_view status) const {
    const Block& block = completion().blocks[index];
    Json item = {{"id", id_at(index)}, {"status", status}};
    if (block.kind == Piece::Kind::call) {
      item.update({{"type", "function_call"}, {"call_id", block.id}, {"name", block.name}, {"arguments", block.text}});
      return item;
    }
    item.update(block.kind == Piece::Kind::reasoning ? Json{{"type", "reasoning"}, {"summary", Json::array()}}
                                                     : Json{{"type", "message"}, {"role", "assistant"}});
    item["content"].push_back(part_of(block));
    return item;
  }

  Json finished_item_at(size_t index) const {
    return item_at(index, index == last_index() && completion().cut_short() ? "incomplete" : "completed");
  }

  Json usage() const {
    const JobAccount& account = transcript_.account;
    return {{"input_tokens", account.prompt_tokens},
            {"input_tokens_details", {{"cached_tokens", account.reused_tokens}, {"cache_write_tokens", 0}}},
            {"output_tokens", account.generated_tokens},
            {"output_tokens_details", {{"reasoning_tokens", account.reasoning_tokens}}},
            {"total_tokens", account.prompt_tokens + account.generated_tokens}};
  }

  Json tools() const {
    Json tools = Json::array();
    if (!transcript_.job.chat->tools) return tools;
    for (const Json& tool : *transcript_.job.chat->tools) {
      tools.push_back(tool["function"]);
      tools.back().update({{"type", "function"}, {"strict", transcript_.job.chat->strict_tools}});
    }
    return tools;
  }

  Json tool_choice() const {
    const Chat& chat = *transcript_.job.chat;
    if (chat.only_tool) return {{"type", "function"}, {"name", *chat.only_tool}};
    if (chat.must_call) return "required";
    return chat.tools ? "auto" : "none";
  }

  Json response(std::string_view status) const {
    const Job& job = transcript_.job;
    Json output = Json::array();
    for (size_t i = 0; i < completion().blocks.size(); ++i) output.push_back(finished_item_at(i));
    const bool ended = status != "in_progress";
    return {{"id", "resp_" + transcript_.id},
            {"object", "response"},
            {"created_at", transcript_.created},
            {"model", transcript_.model},
            {"status", status},
            {"error", nullptr},
            {"incomplete_details", status == "incomplete" ? Json{{"reason", "max_output_tokens"}} : Json()},
            {"output", std::move(output)},
            {"tools", tools()},
            {"tool_choice", tool_choice()},
            {"parallel_tool_calls", !job.chat->one_call},
            {"temperature", shortest(job.settings.sampling.temperature)},
            {"top_p", shortest(job.settings.sampling.top_p)},
            {"store", false},
            {"usage", ended ? usage() : Json()},
            {"account", ended ? account() : Json()}};
  }

  void send_event(std::string_view type, const Json& members) {
    Json event = {{"type", formatted("response.{}", type)}, {"sequence_number", sequence_++}};
    event.update(members);
    send_named(event);
  }

  void send_about(const Block& block, std::string_view type, Json members) {
    members.update({{"item_id", id_at(last_index())}, {"output_index", last_index()}});
    if (block.kind != Piece::Kind::call) members["content_index"] = 0;
    send_event(type, members);
  }

  void send_about_text(const Block& block, std::string_view stage, Json members) {
    const char* subject = block.kind == Piece::Kind::call ? "function_call_arguments" : "reasoning_text";
    if (block.kind == Piece::Kind::answer) {
      subject = "output_text";
      members["logprobs"] = Json::array();
    }
    send_about(block, formatted("{}.{}", subject, stage), std::move(members));
  }

  int sequence_ = 0;
};

}  // namespace

const Protocol kResponses{read_response, make<ResponseWriter>};

}  // namespace lanefold::server
