#include <gtest/gtest.h>

#include <random>

#include "text/reply/replies.h"

namespace lanefold {
namespace {

/// As "reasoning(...) answer(...) call(...) arguments(...)". The text is also read byte by byte, to the same result.
std::string split(const ReplyOptions& options, std::string_view text) {
  const ParsedReply parsed = parse_whole(options, text);
  EXPECT_TRUE(parsed == parse_cut(options, text, [](std::string_view) { return 1; })) << text;
  constexpr std::array kNames{"reasoning", "answer", "call", "arguments"};
  std::string shown;
  for (const auto& [kind, piece] : parsed.pieces) {
    shown += formatted("{}{}({})", shown.empty() ? "" : " ", kNames[static_cast<int>(kind)], piece);
  }
  return parsed.stop_string ? formatted("{} stop({})", shown, *parsed.stop_string) : shown;
}

struct Case {
  std::string_view text;
  std::string_view pieces;
};

void expect(const ReplyOptions& options, std::initializer_list<Case> cases) {
  for (const auto& [text, pieces] : cases) EXPECT_EQ(split(options, text), pieces) << text;
}

TEST(StopStrings, EndTheAnswerOrAreGivenBack) {
  expect({.stops = {"END!", "aab", "D!"}}, {{"aEND!b", "answer(a) stop(END!)"},
                                            {"aEN", "answer(aEN)"},
                                            {"aaaab", "answer(aa) stop(aab)"},
                                            {" <think>x\n", "answer( <think>x\n)"}});
}

TEST(StopStrings, HoldBackOnlyWhatMayBeginOne) {
  ReplyParser parser(std::make_shared<ReplyOptions>(ReplyOptions{.stops = {"END!"}}));
  EXPECT_EQ(parser.push("a EN").at(0).text, "a ");
  EXPECT_EQ(parser.push("E").at(0).text, "EN");
  EXPECT_FALSE(parser.stopped());
  EXPECT_TRUE(parser.push("ND!b").empty());
  EXPECT_TRUE(parser.stopped());
}

TEST(StopStrings, SpareTheReasoningAndTheCalls) {
  ReplyOptions options = with_tools(CallSyntax::hermes);
  options.stops = {"END!", "\n"};
  expect(options, {{"<think>a END!\nb</think>\n\nc\nd", "reasoning(a END!\nb) answer(c) stop(\n)"},
                   {R"(EN<tool_call>{"name": "edit", "arguments": {"text": "END!"}}</tool_call>)",
                    R"(answer(EN) call(edit) arguments({"text": "END!"}))"}});
}

TEST(Reasoning, ComesOnlyBeforeTheAnswer) {
  expect({.format = reply_format(CallSyntax::none)},
         {{"\n<think>\nhm\n\nso\n</think>\n\n    code\n", "reasoning(hm\n\nso) answer(    code\n)"},
          {"<think>\n\n</think>\n\nyes", "answer(yes)"},
          {"<think>cut </thi", "reasoning(cut </thi)"},
          {" use <think> tags ", "answer( use <think> tags )"},
          {"\n", "answer(\n)"}});
}

TEST(Reasoning, MayBeOpenedByThePrompt) {
  const ReplyFormat format = reply_format(CallSyntax::qwen_xml);
  EXPECT_TRUE(format.opens_reasoning("assistant\n<think>\n"));
  EXPECT_FALSE(format.opens_reasoning("assistant\n<think>\n\n</think>\n\n"));
  expect({.format = format, .in_reasoning = true}, {{"hm</think>yes", "reasoning(hm) answer(yes)"}});
}

TEST(Calls, Hermes) {
  expect(with_tools(CallSyntax::hermes),
         {{"So.\n<tool_call>\n{\"name\": \"edit\", \"arguments\": {\"text\": \"\\\"}</tool_call>\"}}\n</tool_call>\n"
           "<tool_call>\n{\"name\": \"now\"}\n</tool_call>\n",
           R"(answer(So.) call(edit) arguments({"text": "\"}</tool_call>"}) call(now) arguments({}))"},
          {R"(<tool_call>{"arguments": {"name": "x"}, "name": "edit"}</tool_call>ok)",
           R"(call(edit) arguments({"name": "x"}) answer(ok))"},
          {R"(<tool_call>{"name": "edit", "arguments": "{\"line\": 1}"})", R"(call(edit) arguments({"line": 1}))"},
          {R"(<tool_call>{"name": "edit", "arguments": {"text": "cu)", R"(call(edit) arguments({"text": "cu))"},
          {R"(<tool_call>{"name": "ed)", R"(answer(<tool_call>{"name": "ed))"},
          {R"(<tool_call>{"a": 1}</tool_call>)", R"(answer(<tool_call>{"a": 1}</tool_call>))"},
          {"a <tool_call> tag", "answer(a <tool_call> tag)"}});
}

TEST(Calls, QwenXml) {
  expect(
      with_tools(CallSyntax::qwen_xml),
      {{"<tool_call>\n<function=edit>\n<parameter=text>\n\tpass\n\n</parameter>\n<parameter=line>\n42\n</parameter>\n"
        "<parameter=dry>\nTrue\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=now>\n</function>",
        R"(call(edit) arguments({"text": "\tpass\n", "line": 42, "dry": true}) call(now) arguments({}))"},
       {"<tool_call><function=edit><parameter=text>42</parameter><parameter=tag>7</parameter></tool_call>",
        R"(call(edit) arguments({"text": "42", "tag": "7"}))"},
       {"<tool_call><function=edit><parameter=text>\n</parameter><parameter=tag>null</parameter></function>",
        R"(call(edit) arguments({"text": "", "tag": null}))"},
       {"<tool_call><function=edit><parameter=text>\na</parameter>b\n</parameter><parameter=line>x</parameter></"
        "function>",
        R"(call(edit) arguments({"text": "a</parameter>b", "line": "x"}))"},
       {"<tool_call><function=edit><parameter=text>\na</parameter>\n<parameter=line>\n1</parameter>\n</function>",
        R"(call(edit) arguments({"text": "a", "line": 1}))"},
       {"<tool_call><function=edit><parameter=mode>\tadd </parameter><parameter=mode> add </parameter></function>",
        R"(call(edit) arguments({"mode": "add", "mode": " add "}))"},
       {"<tool_call><function=edit><parameter=more>\n[1, 2", R"(call(edit) arguments({"more": [1, 2))"},
       {"<tool_call><function=a b>", "answer(<tool_call><function=a b>)"}});
}

TEST(Calls, Glm) {
  expect(with_tools(CallSyntax::glm),
         {{"<tool_call>edit\n<arg_key>text</arg_key>\n<arg_value>\tpass\n</arg_value>\n<arg_key>more</arg_key>\n"
           "<arg_value>[1, {\"a\": 2}]</arg_value>\n</tool_call><tool_call>now</tool_call>",
           R"(call(edit) arguments({"text": "\tpass\n", "more": [1, {"a": 2}]}) call(now) arguments({}))"},
          {"<tool_call>now\t</tool_call>", "call(now) arguments({})"},
          {"a <tool_call> tag is", "answer(a <tool_call> tag is)"}});
}

TEST(Calls, Llama) {
  expect(with_tools(CallSyntax::llama),
         {{R"({"type": "function", "name": "edit", "parameters": {"line": 1}}; {"name": "now", "parameters": {}})",
           R"(call(edit) arguments({"line": 1}) call(now) arguments({}))"},
          {R"(<|python_tag|>{"name": "now"} {"a": 1})", R"(call(now) arguments({}) answer({"a": 1}))"},
          {R"({"name": "Ada", "age": 36})", R"(answer({"name": "Ada", "age": 36}))"},
          {R"(Say {"name": "now"})", R"(answer(Say {"name": "now"}))"}});
}

TEST(Calls, Mistral) {
  expect(with_tools(CallSyntax::mistral),
         {{R"([THINK]hm[/THINK]So.[TOOL_CALLS]edit[ARGS]{"text": "}"}[TOOL_CALLS]now[CALL_ID]abc123456[ARGS]{})",
           R"(reasoning(hm) answer(So.) call(edit) arguments({"text": "}"}) call(now) arguments({}))"},
          {R"([TOOL_CALLS] [{"name": "edit", "arguments": {"line": 1}, "id": "abc123456"}, {"name": "now"}])",
           R"(call(edit) arguments({"line": 1}) call(now) arguments({}))"}});
}

TEST(Calls, Gemma) {
  expect(with_tools(CallSyntax::gemma),
         {{"<|channel>thought\nhm\n<channel|><|tool_call>call:edit{text:<|\"|>a \"b\",{\n<|\"|>,more:[1,{a b:true},2]}"
           "<tool_call|><|tool_call>call:now{}<tool_call|>",
           R"(reasoning(hm) call(edit) arguments({"text":"a \"b\",{\n","more":[1,{"a b":true},2]}))"
           " call(now) arguments({})"}});
}

TEST(Calls, Channels) {
  expect(with_tools(CallSyntax::channels),
         {{"<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
           "reasoning(hm) answer(Yes.)"},
          {R"(<|channel|>commentary to=functions.edit <|constrain|>json<|message|>{"line": 1})",
           R"(call(edit) arguments({"line": 1}))"},
          {" to=functions.now<|channel|>commentary json<|message|>{}<|call|>", "call(now) arguments({})"},
          {"<|channel|>analysis<|message|>hm<|end|><|start|>assist", "reasoning(hm)"},
          {"No header.", "answer(No header.)"}});
}

TEST(Calls, AreTextWithoutToolsAndCanBeLimitedToOne) {
  constexpr std::string_view kTwo = "<tool_call>now</tool_call><tool_call>edit</tool_call>";
  EXPECT_EQ(split({.format = reply_format(CallSyntax::glm)}, kTwo), formatted("answer({})", kTwo));
  ReplyOptions options = with_tools(CallSyntax::glm);
  options.one_call = true;
  EXPECT_EQ(split(options, kTwo), "call(now) arguments({})");
}

TEST(Calls, StreamTheirStrings) {
  ReplyParser parser(std::make_shared<ReplyOptions>(with_tools(CallSyntax::qwen_xml)));
  EXPECT_EQ(parser.push("<tool_call>\n<function=edit>\n<parameter=text>\nab").back().text, R"({"text": "ab)");
  EXPECT_EQ(parser.push("\nc").back().text, R"(\nc)");
}

TEST(AnyReply, GivesTheSamePiecesHoweverItIsCut) {
  std::mt19937 random(6);
  const auto between_characters = [&](std::string_view rest) {
    size_t length = 1 + random() % 12;
    while (length < rest.size() && (rest[length] & 0xc0) == 0x80) ++length;
    return length;
  };
  const auto expect_utf8 = [](const Piece& piece) { EXPECT_NO_THROW(Json(piece.text).dump()); };
  for (const CallSyntax syntax : kSyntaxes) {
    int with_calls = 0;
    for (int round = 0; round < 2000; ++round) {
      ReplyOptions options = with_tools(syntax);
      options.one_call = round % 5 == 0;
      if (round % 3 == 0) options.stops = {"END!", "é🦀", " \n"};
      std::string text;
      for (auto words = random() % 40; words > 0; --words) text += kReplyWords[random() % kReplyWords.size()];
      const ParsedReply whole = parse_whole(options, text);
      ASSERT_TRUE(whole == parse_cut(options, text, between_characters, expect_utf8)) << text;
      ASSERT_TRUE(well_ordered(whole.pieces)) << text;
      with_calls += std::ranges::count(whole.pieces, Piece::Kind::call, &Piece::kind) > 0;
    }
    EXPECT_EQ(with_calls > 0, syntax != CallSyntax::none) << reply_format(syntax).name;
  }
}

TEST(AnyText, IsCutAtItsFirstStopString) {
  std::mt19937 random(7);
  const auto letters = [&](size_t count) {
    std::string text(count, ' ');
    for (char& letter : text) letter = "ab\n"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string stop = letters(1 + random() % 5);
    const std::string text = letters(random() % 60);
    const ParsedReply parsed = parse_whole({.stops = {stop}}, text);
    ASSERT_EQ(parsed.pieces.empty() ? "" : parsed.pieces[0].text, text.substr(0, text.find(stop)));
    ASSERT_EQ(parsed.stop_string.has_value(), text.find(stop) != std::string::npos);
  }
}

}  // namespace
}  // namespace lanefold
