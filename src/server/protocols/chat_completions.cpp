// OpenAI's /v1/chat/completions.

#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/protocols/protocol.h"
#include "server/protocols/structure_fields.h"

namespace lanefold::server {
namespace {

Message read_chat_message(const Fields& given) {
  given.require("role");
  Message message{.role = given.word("role", {"system", "developer", "user", "assistant", "tool"}),
                  .content = read_content(given, "content"),
                  .reasoning = given.text("reasoning_content").value_or(given.text("reasoning").value_or("")),
                  .call_id = given.text("tool_call_id").value_or(""),
                  .name = given.text("name").value_or("")};
  if (message.role != "assistant") given.require("content");
  for (const Fields& call : given.objects("tool_calls")) {
    call.skip({"type", "index"});
    const Fields function = call.object("function");
    const Json* arguments = function.value("arguments");
    const bool is_object = arguments != nullptr && arguments->is_object();
    message.calls.push_back({call.text("id").value_or(""), function.required_text("name"),
                             is_object ? to_text(*arguments) : function.text("arguments").value_or("")});
  }
  return message;
}

void read_chat_completion(const Fields& body, const Defaults& /*defaults*/, Job& job) {
  Chat& chat = job.chat.emplace();
  for (const Fields& message : body.objects("messages")) chat.messages.push_back(read_chat_message(message));
  chat.continues = body.flag("continue_final_message").value_or(false);

  read_openai_tools(body, "function", chat);
  read_effort(body, "reasoning_effort", chat);

  for (const std::string_view name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    read_max_tokens(body, name, job);
  }
  read_choices(body, "n", job);
  read_stops(body, "stop", job);
  job.logprobs = body.flag("logprobs").value_or(false);
  job.settings.alternatives = body.integer("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (job.settings.alternatives > 0 && !job.logprobs) body.refuse("top_logprobs", "needs logprobs to be true");
  job.streams_usage = body.object("stream_options").flag("include_usage").value_or(false);
}

class ChatWriter final : public ChoicesWriter {
 public:
  explicit ChatWriter(const Transcript& transcript) : ChoicesWriter(transcript), sent_(transcript.completions.size()) {}

  Json whole() const override {
    Json choices = Json::array();
    for (int i = 0; i < std::ssize(transcript_.completions); ++i) {
      choices.push_back({{"index", i},
                         {"message", message_of(transcript_.completions[i])},
                         {"logprobs", logprobs_from(i, 0)},
                         {"finish_reason", finish_reason(i)}});
    }
    return reply_with(std::move(choices));
  }

  void begin() override {
    for (int i = 0; i < std::ssize(sent_); ++i) send_delta(i, {{"role", "assistant"}, {"content", ""}});
  }

  void opened(int completion, const Block& block) override {
    if (block.kind != Piece::Kind::call) return;
    Json call = call_of(block);
    call["index"] = sent_[completion].calls++;
    send_delta(completion, {{"tool_calls", Json::array({std::move(call)})}});
  }

  void grew(int completion, const Block& block, std::string_view text) override {
    if (block.kind != Piece::Kind::call) {
      return send_delta(completion, {{block.kind == Piece::Kind::answer ? "content" : "reasoning_content", text}});
    }
    const Json call = {{"index", sent_[completion].calls - 1}, {"function", {{"arguments", text}}}};
    send_delta(completion, {{"tool_calls", Json::array({call})}});
  }

  void stepped(int completion) override {
    if (transcript_.completions[completion].ending != Ending::none) send_delta(completion, Json::object());
  }

 private:
  struct Sent {
    size_t tokens = 0;
    int calls = 0;
  };

  static Json call_of(const Block& block) {
    return {{"id", block.id}, {"type", "function"}, {"function", {{"name", block.name}, {"arguments", block.text}}}};
  }

  static Json message_of(const Completion& completion) {
    Json message = {{"role", "assistant"}, {"content", completion.text_of(Piece::Kind::answer)}};
    const std::string reasoning = completion.text_of(Piece::Kind::reasoning);
    if (!reasoning.empty()) message["reasoning_content"] = reasoning;
    for (const Block& block : completion.blocks) {
      if (block.kind == Piece::Kind::call) message["tool_calls"].push_back(call_of(block));
    }
    if (message.contains("tool_calls") && message["content"].get_ref<std::string&>().empty()) {
      message["content"] = nullptr;
    }
    return message;
  }

  Json envelope(bool is_chunk) const override {
    return {{"id", "chatcmpl-" + transcript_.id},
            {"object", is_chunk ? "chat.completion.chunk" : "chat.completion"},
            {"created", transcript_.created},
            {"model", transcript_.model}};
  }

  Json logprobs_from(int completion, size_t first) const {
    const std::vector<Token>& tokens = transcript_.completions[completion].tokens;
    if (!transcript_.job.logprobs || (transcript_.job.stream && first == tokens.size())) return nullptr;
    Json content = Json::array();
    for (const Token& token : std::span(tokens).subspan(first)) content.push_back(describe(token));
    return {{"content", std::move(content)}};
  }

  void send_delta(int completion, Json delta) {
    const size_t first = std::exchange(sent_[completion].tokens, transcript_.completions[completion].tokens.size());
    send_choice({{"index", completion},
                 {"delta", std::move(delta)},
                 {"logprobs", logprobs_from(completion, first)},
                 {"finish_reason", finish_reason(completion)}});
  }

  std::vector<Sent> sent_;
};

}  // namespace

const Protocol kChatCompletions{read_chat_completion, make<ChatWriter>};

}  // namespace lanefold::server
