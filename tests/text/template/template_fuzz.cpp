#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "text/template/chat_template.h"

namespace {

/// The first byte says what the rest stands for, which takes the fuzzer into the interpreter without a corpus.
std::string template_of(uint8_t choice, const std::string& input) {
  constexpr std::pair<const char*, const char*> kFrames[] = {
      {"", ""},
      {"{{ ", " }}"},
      {"{{ messages | ", " }}"},
      {"{{ messages[1].content | ", " }}"},
      {"{{ messages[1].content.", " }}"},
      {"{{ tools[0] is ", " }}"},
      {"{% ", " %}{{ x }}"},
      {"{% macro f(x) %}{{ ", " }}{% endmacro %}{% for x in messages %}{{ f(x) }}{% endfor %}"},
      {"{% set n = namespace(x=1) %}{% for m in messages %}{% set n.x = ", " %}{% endfor %}{{ n.x | tojson }}"},
  };
  const auto [before, after] = kFrames[choice % std::size(kFrames)];
  return before + input + after;
}

}  // namespace

// Whatever a template renders, the literal ranges must be in order and inside the text.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using lanefold::Json;
  static const Json kMessages = Json::parse(R"([
      {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
      {"role": "user", "content": " é<|im_end|>\n"},
      {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1.5}"}}]},
      {"role": "system", "content": "Go on."}])");
  static const Json kTools = Json::parse(R"([{"name": "f", "parameters": {"a": [18446744073709551615, null, true]}}])");

  if (size == 0) return 0;
  const auto chat = lanefold::ChatTemplate::from_source(template_of(data[0], std::string(data + 1, data + size)));
  if (!chat) return 0;
  const auto prompt = chat->render(kMessages, {.tools = &kTools, .now = 0, .on_fold = nullptr});
  if (!prompt) return 0;
  size_t reached = 0;
  for (const auto [begin, end] : prompt->literal) {
    if (begin < reached || end <= begin || end > prompt->text.size()) std::abort();
    reached = end;
  }
  return 0;
}
