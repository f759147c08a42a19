// llama-server's /completion.

#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/protocols/protocol.h"

namespace lanefold::server {
namespace {

void read_llama_completion(const Fields& body, const Defaults& defaults, Job& job) {
  read_prompts(body, defaults, job);
  for (const std::string_view name : {"max_tokens", "n_predict"}) read_max_tokens(body, name, job);
  for (const std::string_view name : {"n", "n_cmpl"}) read_choices(body, name, job);
  read_stops(body, "stop", job);
  job.settings.alternatives = body.integer("n_probs", 0, kMostAlternatives).value_or(0);
  job.logprobs = job.settings.alternatives > 0;
  job.lists_tokens = body.flag("return_tokens").value_or(false) || body.flag("stream").value_or(false);
}

class LlamaWriter final : public Writer {
 public:
  explicit LlamaWriter(const Transcript& transcript) : Writer(transcript), sent_(transcript.completions.size()) {}

  Json whole() const override {
    Json results = Json::array();
    for (int i = 0; i < std::ssize(transcript_.completions); ++i) {
      results.push_back(part_of(i, {}));
      results.back().update(summary_of(i));
    }
    return results.size() == 1 ? std::move(results[0]) : std::move(results);
  }

  /// Clients take no text from the event that says `stop`.
  void stepped(int index) override {
    const Completion& completion = transcript_.completions[index];
    const Sent now{completion.blocks.empty() ? 0 : completion.blocks[0].text.size(), completion.tokens.size()};
    if (now != sent_[index]) send(to_text(part_of(index, std::exchange(sent_[index], now))));
    if (completion.ending == Ending::none) return;
    Json last = part_of(index, now);
    last.update(summary_of(index));
    send(to_text(last));
  }

  void fail(const Problem& problem) override { send(to_text(error_body(problem, Dialect::llama))); }

 private:
  struct Sent {
    size_t bytes = 0;
    size_t tokens = 0;

    bool operator==(const Sent&) const = default;
  };

  Json part_of(int index, Sent before) const {
    const Completion& completion = transcript_.completions[index];
    Json ids = Json::array();
    Json probabilities = Json::array();
    for (const Token& token : std::span(completion.tokens).subspan(before.tokens)) {
      ids.push_back(token.id);
      if (transcript_.job.logprobs) probabilities.push_back(describe(token));
    }
    Json part = {{"index", index},
                 {"content", completion.blocks.empty() ? "" : completion.blocks[0].text.substr(before.bytes)},
                 {"tokens", std::move(ids)},
                 {"stop", false},
                 {"tokens_predicted", completion.drawn},
                 {"tokens_evaluated", completion.prompt_tokens}};
    if (transcript_.job.logprobs) part["completion_probabilities"] = std::move(probabilities);
    return part;
  }

  Json summary_of(int index) const {
    const Completion& completion = transcript_.completions[index];
    const char* stop_type = completion.ending == Ending::stop_string ? "word" : "eos";
    return {{"stop", true},
            {"model", transcript_.model},
            {"stop_type", completion.cut_short() ? "limit" : stop_type},
            {"stopping_word", completion.stop_string},
            {"truncated", completion.ending == Ending::context_full},
            {"tokens_cached", transcript_.account.reused_tokens},
            {"timings", timings()},
            {"account", account()}};
  }

  std::vector<Sent> sent_;
};

}  // namespace

const Protocol kLlamaCompletion{read_llama_completion, make<LlamaWriter>};

}  // namespace lanefold::server
