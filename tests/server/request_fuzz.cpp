#include <array>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "server/protocols/protocol.h"
#include "text/grammar/schema.h"

namespace {

using lanefold::Json;

constexpr auto kRequestWords = std::to_array<std::string_view>({
    // clang-format off
    "messages", "role", "content", "user", "assistant", "tool", "system", "type", "text", "prompt", "input", "tools",
    "function", "name", "parameters", "input_schema", "tool_choice", "required", "any", "tool_calls", "arguments", "id",
    "tool_use", "tool_result", "tool_use_id", "function_call", "function_call_output", "call_id", "output", "thinking",
    "reasoning", "effort", "none", "response_format", "json_schema", "schema", "format", "output_config", "strict",
    "$ref", "#", "#/$defs/a", "$defs", "a", "properties", "patternProperties", "pattern", "items", "anyOf", "object",
    "logit_bias", "1", "logprobs", "top_logprobs", "n", "stop", "stop_token_ids", "seed", "temperature", "max_tokens",
    "chat_template_kwargs", "continue_final_message", "echo", "model",
    // clang-format on
});

/// Makes any bytes a JSON value out of the protocols' own words, so that the fuzzer gets past the syntax at once.
class RequestMaker {
 public:
  explicit RequestMaker(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  Json object(int depth) {
    Json made = Json::object();
    for (int count = next() % 6; count > 0; --count) {
      const std::string key(word());
      made[key] = value(depth + 1);
    }
    return made;
  }

 private:
  uint8_t next() { return bytes_.empty() ? 0 : std::exchange(bytes_, bytes_.subspan(1)).front(); }
  std::string_view word() { return kRequestWords[next() % kRequestWords.size()]; }

  Json value(int depth) {
    switch (depth < 12 ? next() % 8 : 0) {
      case 0: return word();
      case 1: return next();
      case 2: return static_cast<int8_t>(next()) * 1e7 + 0.5;
      case 3: return next() % 3 == 0 ? Json() : Json(next() % 2 == 0);
      case 4: return Json::array({value(depth + 1)});
      case 5: return Json::array({value(depth + 1), value(depth + 1)});
      default: return object(depth);
    }
  }

  std::span<const uint8_t> bytes_;
};

}  // namespace

// No body may make a protocol throw, and a job that is accepted keeps to the limits.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lanefold::server;
  Json body = lanefold::parse_json({reinterpret_cast<const char*>(data), size}).value_or(Json());
  if (!body.is_object()) body = RequestMaker({data, size}).object(0);
  (void)lanefold::check_schema(body);
  for (const Protocol* protocol : {&kChatCompletions, &kCompletions, &kResponses, &kMessages, &kLlamaCompletion}) {
    const lanefold::Result<Job> job = read_job(*protocol, Fields(body), {.has_seed = true, .vocabulary = 100}, "model");
    if (!job) continue;
    const bool has_input = job->chat ? !job->chat->messages.empty() : !job->prompts.empty();
    if (!has_input || job->choices < 1 || job->prompts.size() * job->choices > kMostCompletions) std::abort();
    for (const lanefold::Bias& bias : job->settings.biases) {
      if (bias.token < 0 || bias.token >= 100) std::abort();
    }
  }
  return 0;
}
