#pragma once

#include <array>
#include <functional>
#include <nlohmann/json.hpp>

#include "text/reply/reply_parser.h"

namespace lanefold {

constexpr std::array kSyntaxes{CallSyntax::none,    CallSyntax::hermes, CallSyntax::qwen_xml, CallSyntax::llama,
                               CallSyntax::mistral, CallSyntax::gemma,  CallSyntax::glm,      CallSyntax::channels};

/// What replies of any format are made of, for tests that put them together at random.
constexpr auto kReplyWords = std::to_array<std::string_view>({
    // clang-format off
    "<think>", "</think>", "[THINK]", "[/THINK]", "<|channel>thought", "<channel|>", "<tool_call>", "</tool_call>",
    "<tool_call>{\"name\": \"edit\", ", "{\"name\": \"edit\"", "\"arguments\": {", "\"parameters\": ", "<|python_tag|>",
    "<tool_call><function=edit>", "<parameter=text>", "<parameter=line>", "</parameter>", "\n</function>",
    "<tool_call>edit", "<arg_key>text</arg_key>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>",
    "[TOOL_CALLS]", "[TOOL_CALLS]edit[ARGS]", "[ARGS]", "[CALL_ID]", "<|tool_call>", "<|tool_call>call:edit{", "<|\"|>",
    "<tool_call|>", "<|channel|>analysis", "<|channel|>final", " to=functions.edit<|message|>", "<|message|>", "<|end|>",
    "{", "}", "[", "]", ":", ",", "\"", "\\", "<", ">", "\n", " ", "edit", "1", "é", "🦀", "EN", "D!",
    // clang-format on
});

inline ReplyOptions with_tools(CallSyntax syntax) {
  static const Tools kTools(*parse_json(R"([{"function": {"name": "now"}}, {"function": {"name": "edit", "parameters": {
      "properties": {"text": {"type": "string"}, "line": {"type": "integer"}, "dry": {"type": "boolean"},
                     "tag": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "more": {"type": "array"},
                     "mode": {"enum": ["add", " add "]}}}}}])"));
  return {.format = reply_format(syntax), .tools = kTools};
}

struct ParsedReply {
  std::vector<Piece> pieces;
  std::optional<std::string> stop_string;

  bool operator==(const ParsedReply&) const = default;
};

/// `next_length` says how many bytes to push each time, and `see` is shown each piece as it comes.
inline ParsedReply parse_cut(const ReplyOptions& options, std::string_view text,
                             const std::function<size_t(std::string_view rest)>& next_length,
                             const std::function<void(const Piece&)>& see = nullptr) {
  ReplyParser parser(std::make_shared<ReplyOptions>(options));
  ParsedReply parsed;
  const auto keep = [&](const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      if (see) see(piece);
      append_piece(parsed.pieces, piece.kind, piece.text);
    }
  };
  while (!text.empty()) {
    const std::string_view part = text.substr(0, next_length(text));
    keep(parser.push(part));
    text.remove_prefix(part.size());
  }
  keep(parser.finish());
  parsed.stop_string = parser.stop_string();
  return parsed;
}

inline ParsedReply parse_whole(const ReplyOptions& options, std::string_view text) {
  return parse_cut(options, text, [](std::string_view rest) { return rest.size(); });
}

/// Arguments follow their call, with nothing between.
inline bool well_ordered(const std::vector<Piece>& pieces) {
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].kind == Piece::Kind::arguments && (i == 0 || pieces[i - 1].kind != Piece::Kind::call)) return false;
    if (pieces[i].kind == Piece::Kind::call && !is_tool_name(pieces[i].text)) return false;
  }
  return true;
}

}  // namespace lanefold
