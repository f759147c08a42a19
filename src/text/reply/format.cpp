#include "text/reply/format.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "text/reply/piece_writer.h"

namespace lanefold {
namespace {

/// Mistral's templates insist on an id of nine characters.
constexpr std::string_view kProbeMessages = R"([
    {"role": "user", "content": "Go."},
    {"role": "assistant", "content": "", "tool_calls": [
        {"id": "call00001", "type": "function", "function": {"name": "probe", "arguments": {"key": "value"}}}]}])";
constexpr std::string_view kProbeTools = R"([
    {"type": "function", "function": {"name": "probe", "description": "Probes.", "parameters": {
        "type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}])";

struct Signature {
  std::string_view text;  // without blank space
  CallSyntax calls;
};

constexpr std::array kSignatures{
    Signature{"<tool_call><function=probe>", CallSyntax::qwen_xml},
    Signature{"<tool_call>probe<arg_key>", CallSyntax::glm},
    Signature{"<|tool_call>call:probe{", CallSyntax::gemma},
    Signature{"[TOOL_CALLS]probe[", CallSyntax::mistral},
    Signature{R"([TOOL_CALLS][{"name":"probe")", CallSyntax::mistral_list},
    Signature{"to=functions.probe<|channel|>", CallSyntax::channels},
    Signature{R"(<|end_header_id|>{"name":"probe")", CallSyntax::llama},
    Signature{R"(<tool_call>{"name":)", CallSyntax::hermes},
};

}  // namespace

ReplyFormat reply_format(CallSyntax calls) {
  switch (calls) {
    case CallSyntax::none: return {"none", calls, "", "<think>", "</think>"};
    case CallSyntax::hermes: return {"hermes", calls, "<tool_call>", "<think>", "</think>", {"</tool_call>"}};
    case CallSyntax::qwen_xml: return {"qwen_xml", calls, "<tool_call>", "<think>", "</think>", {"</tool_call>"}};
    case CallSyntax::llama: return {"llama", calls, "<|python_tag|>", "<think>", "</think>"};
    case CallSyntax::mistral_list:
    case CallSyntax::mistral: return {"mistral", calls, "[TOOL_CALLS]", "[THINK]", "[/THINK]", {"[ARGS]", "[CALL_ID]"}};
    case CallSyntax::gemma:
      return {"gemma", calls, "<|tool_call>", "<|channel>thought", "<channel|>", {"<tool_call|>", R"(<|"|>)"}};
    case CallSyntax::glm:
      return {"glm",     calls,      "<tool_call>",
              "<think>", "</think>", {"</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"}};
    case CallSyntax::channels:
      return {.name = "gpt_oss",
              .calls = calls,
              .other_markers = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>"}};
  }
  __builtin_unreachable();
}

ReplyFormat detect_reply_format(const ChatTemplate& chat_template) {
  const Json tools = *parse_json(kProbeTools);
  const Result<Prompt> prompt = chat_template.render(
      *parse_json(kProbeMessages), {.add_generation_prompt = false, .tools = &tools, .on_fold = nullptr});
  std::string printed = prompt ? prompt->text : "";
  std::erase_if(printed, [](char byte) { return reply::is_blank({&byte, 1}); });
  for (const auto& [text, calls] : kSignatures) {
    if (printed.find(text) != std::string::npos) return reply_format(calls);
  }
  return reply_format(CallSyntax::none);
}

bool ReplyFormat::reads(std::string_view special_token) const {
  const auto begins = [&](std::string_view marker) { return marker.starts_with(special_token); };
  return std::ranges::any_of(std::array{call_start, reasoning_start, reasoning_end}, begins) ||
         std::ranges::any_of(other_markers, begins);
}

bool ReplyFormat::opens_reasoning(std::string_view prompt) const {
  return !reasoning_start.empty() && reply::without_blanks_around(prompt).ends_with(reasoning_start);
}

bool ReplyFormat::closes_reasoning(std::string_view prompt) const {
  return !reasoning_end.empty() && reply::without_blanks_around(prompt).ends_with(reasoning_end);
}

}  // namespace lanefold
