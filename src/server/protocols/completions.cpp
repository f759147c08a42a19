// OpenAI's /v1/completions.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/protocols/protocol.h"

namespace lanefold::server {
namespace {

constexpr int kOpenAiCompletionTokens = 16;

void read_text_completion(const Fields& body, const Defaults& defaults, Job& job) {
  read_prompts(body, defaults, job);
  if (job.settings.max_tokens == kUnlimited && body.peek("max_tokens") == nullptr) {
    job.settings.max_tokens = kOpenAiCompletionTokens;
  }
  read_max_tokens(body, "max_tokens", job);
  read_choices(body, "n", job);
  read_stops(body, "stop", job);
  job.echo = body.flag("echo").value_or(false);
  const std::optional<int> alternatives = body.integer("logprobs", 0, kMostAlternatives);
  job.settings.alternatives = alternatives.value_or(0);
  job.logprobs = alternatives.has_value();
  job.streams_usage = body.object("stream_options").flag("include_usage").value_or(false);
}

class TextWriter final : public ChoicesWriter {
 public:
  explicit TextWriter(const Transcript& transcript) : ChoicesWriter(transcript), sent_(transcript.completions.size()) {}

  Json whole() const override {
    Json choices = Json::array();
    for (int i = 0; i < std::ssize(transcript_.completions); ++i) {
      Sent nothing;
      choices.push_back(rest_of(i, nothing));
    }
    return reply_with(std::move(choices));
  }

  void stepped(int completion) override { send_choice(rest_of(completion, sent_[completion])); }

 private:
  struct Sent {
    size_t bytes = 0;
    size_t tokens = 0;
    size_t characters = 0;  // of those tokens
  };

  Json envelope(bool /*is_chunk*/) const override {
    return {{"id", "cmpl-" + transcript_.id},
            {"object", "text_completion"},
            {"created", transcript_.created},
            {"model", transcript_.model}};
  }

  /// As at OpenAI, the token itself is always among them.
  static Json likeliest_at(const Token& token) {
    Json top;
    for (const Token& alternative : token.alternatives) top.emplace(label_of(alternative), logprob_of(alternative));
    if (token.logprob) top.emplace(label_of(token), logprob_of(token));
    return top;
  }

  static Json rest_of_logprobs(const Completion& completion, Sent& sent) {
    Json texts = Json::array();
    Json logprobs = Json::array();
    Json tops = Json::array();
    Json offsets = Json::array();
    for (; sent.tokens < completion.tokens.size(); ++sent.tokens) {
      const Token& token = completion.tokens[sent.tokens];
      texts.push_back(label_of(token));
      logprobs.push_back(logprob_of(token));
      tops.push_back(likeliest_at(token));
      offsets.push_back(sent.characters);
      sent.characters += std::ranges::count_if(token.text, [](char byte) { return (byte & 0xc0) != 0x80; });
    }
    return {{"tokens", std::move(texts)},
            {"token_logprobs", std::move(logprobs)},
            {"top_logprobs", std::move(tops)},
            {"text_offset", std::move(offsets)}};
  }

  /// Raw text is one block.
  Json rest_of(int index, Sent& sent) const {
    const Completion& completion = transcript_.completions[index];
    const std::string text = completion.blocks.empty() ? "" : completion.blocks[0].text.substr(sent.bytes);
    sent.bytes += text.size();
    return {{"index", index},
            {"text", text},
            {"logprobs", transcript_.job.logprobs ? rest_of_logprobs(completion, sent) : Json()},
            {"finish_reason", finish_reason(index)}};
  }

  std::vector<Sent> sent_;
};

}  // namespace

const Protocol kCompletions{read_text_completion, make<TextWriter>};

}  // namespace lanefold::server
