#pragma once

#include <string_view>
#include <vector>

#include "text/template/chat_template.h"

namespace lanefold {

enum class CallSyntax {
  none,
  hermes,        // <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>
  qwen_xml,      // <tool_call><function=f><parameter=a>1</parameter></function></tool_call>
  llama,         // {"name": "f", "parameters": {"a": 1}}
  mistral,       // [TOOL_CALLS]f[ARGS]{"a": 1}
  mistral_list,  // [TOOL_CALLS][{"name": "f", "arguments": {"a": 1}}]; the two are read alike
  gemma,         // <|tool_call>call:f{a:1}<tool_call|>
  glm,           // <tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>
  channels,      // gpt-oss: <|channel|>commentary to=functions.f<|message|>{"a": 1}<|call|>
};

/// How a model sets its reasoning and its tool calls apart from its answer. The default has neither, as for raw text.
struct ReplyFormat {
  std::string_view name = "text";
  CallSyntax calls = CallSyntax::none;
  std::string_view call_start;
  std::string_view reasoning_start;
  std::string_view reasoning_end;
  /// All else that its readers look for.
  std::vector<std::string_view> other_markers;

  /// Whether a special token is part of a marker, so that its text must reach the parser.
  bool reads(std::string_view special_token) const;
  /// Whether the reply to this prompt starts inside the reasoning.
  bool opens_reasoning(std::string_view prompt) const;
  /// Whether it starts just after it, as it does when a template switches thinking off.
  bool closes_reasoning(std::string_view prompt) const;
};

/// The format of a chat model that makes calls in this way.
ReplyFormat reply_format(CallSyntax calls);

/// Has the template print a call, and sees how it is spelt.
ReplyFormat detect_reply_format(const ChatTemplate& chat_template);

}  // namespace lanefold
