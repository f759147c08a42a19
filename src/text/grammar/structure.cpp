#include "text/grammar/structure.h"

#include <nlohmann/json.hpp>

namespace lanefold {
namespace {

/// Room for indentation, and none for a weak model to write blank space until its tokens run out.
constexpr int kMostBlanks = 24;

Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
Json pattern(std::string_view regex) { return {{"type", "regex"}, {"pattern", regex}}; }
Json line_ends() { return pattern(R"(\n{0,2})"); }
Json any_text() { return {{"type", "any_text"}}; }
Json maybe(Json part) { return {{"type", "optional"}, {"content", std::move(part)}}; }
Json any_number_of(Json part) { return {{"type", "star"}, {"content", std::move(part)}}; }
Json in_turn(std::vector<Json> parts) { return {{"type", "sequence"}, {"elements", std::move(parts)}}; }
Json one_of(std::vector<Json> parts) { return {{"type", "or"}, {"elements", std::move(parts)}}; }

Json tagged(std::string_view begin, Json content, std::string_view end) {
  return {{"type", "tag"}, {"begin", begin}, {"content", std::move(content)}, {"end", end}};
}

Json json_of(const Json& schema, std::string_view style = "json") {
  return {{"type", "json_schema"}, {"json_schema", schema}, {"style", style}, {"max_whitespace_cnt", kMostBlanks}};
}

/// Gemma's own spelling of arguments has no form in XGrammar, so under a grammar it writes JSON, which its reader
/// takes.
Json call_of(const Structure::Function& function, CallSyntax syntax) {
  const std::string& name = function.name;
  const Json& schema = *function.parameters;
  switch (syntax) {
    case CallSyntax::none:
    case CallSyntax::hermes:
      return tagged(formatted("<tool_call>\n{{\"name\": \"{}\", \"arguments\": ", name), json_of(schema),
                    "}\n</tool_call>");
    case CallSyntax::qwen_xml:
      return tagged(formatted("<tool_call>\n<function={}>\n", name), json_of(schema, "qwen_xml"),
                    "\n</function>\n</tool_call>");
    case CallSyntax::llama: return tagged(formatted(R"({{"name": "{}", "parameters": )", name), json_of(schema), "}");
    case CallSyntax::mistral: return tagged(formatted("[TOOL_CALLS]{}[ARGS]", name), json_of(schema), "");
    case CallSyntax::mistral_list:
      return tagged(formatted(R"([TOOL_CALLS][{{"name": "{}", "arguments": )", name), json_of(schema), "}]");
    case CallSyntax::gemma: return tagged("<|tool_call>call:" + name, json_of(schema), "<tool_call|>");
    case CallSyntax::glm:
      return tagged("<tool_call>" + name, in_turn({line_ends(), json_of(schema, "glm_xml"), line_ends()}),
                    "</tool_call>");
    case CallSyntax::channels:
      return tagged(formatted("<|channel|>commentary to=functions.{} <|constrain|>json<|message|>", name),
                    json_of(schema), "");
  }
  __builtin_unreachable();
}

Json only_calls(const std::vector<Json>& calls, const Structure& structure, CallSyntax syntax) {
  Json call = one_of(calls);
  if (structure.one_call || syntax == CallSyntax::llama || syntax == CallSyntax::channels) return call;
  return in_turn({call, any_number_of(in_turn({line_ends(), call})), line_ends()});
}

Json content_of(const Structure& structure, const ReplyFormat& format) {
  std::vector<Json> calls;
  calls.reserve(structure.functions.size());
  for (const Structure::Function& function : structure.functions) calls.push_back(call_of(function, format.calls));
  if (structure.must_call) return only_calls(calls, structure, format.calls);

  Json answer = structure.answer ? json_of(*structure.answer) : any_text();
  if (format.calls == CallSyntax::channels) {
    answer = in_turn({literal("<|channel|>final<|message|>"), answer});
  } else if (!structure.answer && format.calls == CallSyntax::llama) {
    answer = in_turn({pattern(R"(\s*[^{\s])"), answer});  // a brace begins a call
  } else if (!structure.answer) {
    return {{"type", "triggered_tags"},
            {"triggers", Json::array({format.call_start})},
            {"tags", calls},
            {"stop_after_first", structure.one_call}};
  }
  return calls.empty() ? answer : one_of({answer, only_calls(calls, structure, format.calls)});
}

Json reply_of(const Structure& structure, const ReplyFormat& format) {
  Json content = content_of(structure, format);
  if (format.calls == CallSyntax::channels) {
    const Json analysis = tagged("<|channel|>analysis<|message|>", any_text(), "<|end|>");
    return in_turn({maybe(in_turn({analysis, literal("<|start|>assistant")})), content});
  }
  if (structure.reasoning == Structure::Reasoning::none) return content;
  const bool opened = structure.reasoning == Structure::Reasoning::opened;
  const Json reasoning =
      in_turn({tagged(opened ? "" : format.reasoning_start, any_text(), format.reasoning_end), line_ends()});
  return in_turn({opened ? reasoning : maybe(in_turn({line_ends(), reasoning})), content});
}

}  // namespace

Json structural_tag(const Structure& structure, const ReplyFormat& format) {
  return {{"type", "structural_tag"}, {"format", reply_of(structure, format)}};
}

}  // namespace lanefold
