#include "text/template/chat_template.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

/// In `source`, `c` is the content of the user's message.
Result<Prompt> render(const std::string& source, const std::string& content = "") {
  const std::vector<ChatMessage> messages{{"user", content}};
  return TRY(ChatTemplate::from_source("{% set c = messages[0].content %}" + source)).render(messages);
}

/// The text with each literal range between « and ».
std::string marked(const Result<Prompt>& result) {
  Prompt prompt = must(result);
  for (size_t i = prompt.literal.size(); i-- > 0;) {
    prompt.text.insert(prompt.literal[i].end, "»").insert(prompt.literal[i].begin, "«");
  }
  return prompt.text;
}

std::string times(size_t count, std::string_view text) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

testing::AssertionResult hits_limit(const std::string& source, std::string_view words) {
  return refused(render(source), ErrorKind::bad_input, words);
}

TEST(Origins, SurviveEveryWayOfPassingTextOn) {
  struct Case {
    const char* expression;
    const char* expected;
  };
  for (const auto& [expression, expected] : std::initializer_list<Case>{
           {"'<' + c + '>'", "<« aé\"b »>"},
           {"c ~ 1 ~ c ~ c", "« aé\"b »1« aé\"b  aé\"b »"},
           {"('<' + c + '>')[3:]", "«é\"b »>"},
           {"('<' + c)[::-1]", "« b\"éa »<"},
           {"('< ' + c) | trim", "< « aé\"b»"},
           {"(c + 'x') | upper", "« AÉ\"B »X"},
           {"c.split('é') | join('|')", "« a»|«\"b »"},
           {"c | replace('é', '<e>')", "« a»<e>«\"b »"},
           {"'<?>'.replace('?', c[1])", "<«a»>"},
           {"{c[1]: [c]} | tojson(true)", R"({"«a»": ["« a\u00e9\"b »"]})"},
           {"[c]", "['« aé\"b »']"},
           {"'<%s>' % c[1] + '<{}>'.format(c[1])", "<«a»><«a»>"},
           {"(c[1] + '-') * 2", "«a»-«a»-"},
           {"('-\\n' + c) | indent(1)", "-\n « aé\"b »"},
           {"c | e", "« aé&#34;b »"},
           {"messages[0] | list | last", "«content»"},
       }) {
    const Json messages = {{{"role", "user"}, {"content", " aé\"b "}}};
    const auto chat =
        must(ChatTemplate::from_source(formatted("{{% set c = messages[0].content %}}{{{{ {} }}}}", expression)));
    EXPECT_EQ(marked(chat.render(messages)), expected) << expression;
  }
}

TEST(Origins, SurviveMacrosAndBlocks) {
  EXPECT_EQ(marked(render("{% macro m(x) %}<{{ x }}>{% endmacro %}{% set y %}{{ m(c) }}{% endset %}"
                          "{% filter trim %} {{ y }}<|im_end|>{% endfilter %}",
                          "x<|im_end|>y")),
            "<«x<|im_end|>y»><|im_end|>");
}

// The user writes only capitals and the template only small letters, so each byte shows where it must have come from.
TEST(Origins, AreRightForEachByteAfterRandomOperations) {
  const std::vector<std::string> steps{"x + y",
                                       "y ~ x",
                                       "x + x",
                                       "x + 'ab'",
                                       "x[1:]",
                                       "x[:-2]",
                                       "x[::-1]",
                                       "x[::2]",
                                       "x.strip('aA')",
                                       "c + x",
                                       "x.replace('B', y[:3])",
                                       "x.split('b') | join(y[:2])"};
  std::mt19937 chance(1);
  for (int round = 0; round < 300; ++round) {
    std::string source = "{% set x = c %}{% set y = 'abc' %}";
    for (int i = 0; i < 8; ++i)
      source += formatted("{{% set {} = {} %}}", "xy"[chance() % 2], steps[chance() % steps.size()]);
    const Prompt prompt = must(render(source + "{{ x }}{{ y }}", "ABCAB"));
    std::string origins(prompt.text.size(), 'o');
    for (const auto [begin, end] : prompt.literal) origins.replace(begin, end - begin, end - begin, 'l');
    std::string expected;
    for (const char letter : prompt.text) expected += letter < 'a' ? 'l' : 'o';
    ASSERT_EQ(origins, expected) << source;
  }
}

TEST(Origins, OfSpecialTokensToolsAndVariables) {
  const Json tools = {{{"name", "f"}}};
  const Json variables = {{"note", "n"}};
  const auto chat =
      must(ChatTemplate::from_source("{{ bos_token ~ tools[0].name ~ '-' ~ note }}", {{"bos_token", "<s>"}}));
  EXPECT_EQ(marked(chat.render(std::vector<ChatMessage>{{"user", ""}}, {.tools = &tools, .variables = &variables})),
            "<s>«f»-«n»");
}

TEST(Rendering, PassesOnBytesThatAreNotUtf8) {
  EXPECT_EQ(must(render("{{ c | trim | upper }}{{ c[1:2] }}", " a\xff\xf0\x9f ")).text,
            "A\xff\xf0\x9f"
            "a");
}

TEST(Rendering, IsTheSameFromManyThreads) {
  const auto chat =
      must(ChatTemplate::from_source("{% for i in range(2000) %}{{ 'a' + messages[0].content }}{% endfor %}"));
  std::vector<std::jthread> threads;
  for (const std::string content : {"1", "2", "3", "4"}) {
    threads.emplace_back([&chat, content] {
      EXPECT_EQ(must(chat.render(std::vector<ChatMessage>{{"user", content}})).text, times(2000, "a" + content));
    });
  }
}

TEST(Errors, NameTheLine) {
  EXPECT_TRUE(refused(render("\n\n{{ raise_exception('No ' ~ c) }}", "way"), ErrorKind::bad_input, "line 3: No way"));
  EXPECT_TRUE(refused(render("{% macro m() %}\r\n{{ nobody.name }}{% endmacro %}\n{{ m() }}"), ErrorKind::bad_input,
                      "line 2: 'nobody' is undefined"));
  EXPECT_TRUE(refused(render("\n{% if c %}\n{{ 1 + }}"), ErrorKind::bad_input, "line 3: expected a value"));
  EXPECT_TRUE(refused(render("\n{{ 'open\n\n }}"), ErrorKind::bad_input, "line 2: a string is never closed"));
  EXPECT_TRUE(refused(render("{{ c | wordwrap }}"), ErrorKind::unsupported, "line 1: the filter 'wordwrap'"));
}

TEST(Errors, NameWhatIsWrongWithARequest) {
  const auto chat = must(ChatTemplate::from_source(""));
  const Json messages = {{{"role", "user"}}};
  const Json variables = {{"tools", 1}};
  EXPECT_TRUE(refused(chat.render(Json::array()), ErrorKind::bad_input, "at least one message"));
  EXPECT_TRUE(refused(chat.render(Json{messages[0], 5}), ErrorKind::bad_input, "message 2"));
  EXPECT_TRUE(refused(chat.render(messages, {.tools = &variables}), ErrorKind::bad_input, "array of objects"));
  EXPECT_TRUE(refused(chat.render(messages, {.variables = &variables}), ErrorKind::bad_input, "'tools' cannot"));
}

TEST(Limits, StopEndlessWork) {
  EXPECT_TRUE(
      hits_limit("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "steps"));
  EXPECT_TRUE(hits_limit("{% set s = 'a' * 9999999 %}{% for a in range(99999) %}{{ 'b' in s }}{% endfor %}", "steps"));
  EXPECT_TRUE(hits_limit("{% set x = [1] %}" + times(60, "{% set x = [x, x] %}") + "{{ x == x }}", "steps"));
}

TEST(Limits, StopRecursion) {
  EXPECT_TRUE(hits_limit("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nest deeper than the limit of 1000"));
  for (const std::string wrapped : {"[ns.x]", "{'a': ns.x}", "[ns.x].count"}) {
    EXPECT_TRUE(hits_limit(
        "{% set ns = namespace(x=1) %}{% for i in range(9999) %}{% set ns.x = " + wrapped + " %}{% endfor %}",
        "values nest deeper"));
  }
  for (const std::string_view opening : {"(", "[", "-", "not ", "f(", "1 if 1 else "}) {
    EXPECT_TRUE(hits_limit("{{ " + times(50'000, opening) + "1 }}", "nest deeper")) << opening;
  }
  for (const std::string_view link : {"+1", ".a", "|e", " or 1", "()"}) {
    EXPECT_TRUE(hits_limit("{{ c" + times(50'000, link) + " }}", "nest deeper")) << link;
  }
  EXPECT_TRUE(hits_limit(times(50'000, "{% if 1 %}"), "nest deeper"));
}

TEST(Limits, StopGrowth) {
  EXPECT_TRUE(hits_limit("{{ 'a' * 9999999999999 }}", "text grows past"));
  EXPECT_TRUE(hits_limit("{% set s = 'a' * 99999 %}{% for i in range(99999) %}{{ s }}{% endfor %}", "text grows past"));
  EXPECT_TRUE(
      hits_limit("{% for i in range(999) %}{% set ns = namespace(s='a' * 9999999) %}{% endfor %}", "holds more"));
  EXPECT_TRUE(hits_limit(std::string(2'000'000, 'a'), "more than the limit of 1"));
}

TEST(Limits, FreeALongChainOfNamespacesWithoutRecursion) {
  EXPECT_EQ(must(render("{% set ns = namespace(x=1) %}{% for i in range(99999) %}{% set ns.x = namespace(x=ns.x) %}{% "
                        "endfor %}ok"))
                .text,
            "ok");
}

// Copying what has been gathered at each pass would take many times the limit on steps.
TEST(Limits, LeaveRoomToGatherTextAndListsInALoop) {
  const std::string source =
      "{% set ns = namespace(text='', list=[]) %}{% for i in range(99999) %}"
      "{% set ns.text = ns.text + '<' + c + '>' %}{% set ns.list = ns.list + [{'i': i}] %}"
      "{% endfor %}{{ ns.text | length }} {{ ns.list | length }}";
  EXPECT_EQ(must(render(source, "12345678")).text, "999990 99999");
}

TEST(Files, AreReadAsUsersSaveThem) {
  const ScratchFolder folder;
  const std::vector<ChatMessage> messages{{"user", ""}};
  EXPECT_FALSE(must(ChatTemplate::load(folder.path())));
  folder.write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(must(must(ChatTemplate::load(folder.path()))->render(messages)).text, "processor");
  folder.write("chat_template.jinja", "\xef\xbb\xbf{% if true %}\r\na\r\n{% endif %}\r\n");
  EXPECT_EQ(must(must(ChatTemplate::load(folder.path()))->render(messages)).text, "a\n");
}

TEST(Files, OverruleTheTokenizersDefaults) {
  const ScratchFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": "{{ bos_token }}{{ eos_token }}", "eos_token": "<end>"})");
  const auto chat = must(ChatTemplate::load(folder.path(), {{"bos_token", "<s>"}, {"eos_token", "</s>"}}));
  EXPECT_EQ(must(chat->render(std::vector<ChatMessage>{{"user", ""}})).text, "<s><end>");
}

TEST(Files, ThatAreBrokenAreNeverPassedOver) {
  const ScratchFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": 5})");
  EXPECT_TRUE(refused(ChatTemplate::load(folder.path()), ErrorKind::bad_input, "must be a string"));
  folder.write("tokenizer_config.json", R"({"chat_template": "sound"})");
  folder.write("chat_template.jinja", "\n{% if %}");
  EXPECT_TRUE(refused(ChatTemplate::load(folder.path()), ErrorKind::bad_input, "chat_template.jinja, line 2"));
  folder.write("chat_template.jinja", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(refused(ChatTemplate::load(folder.path()), ErrorKind::bad_input, "Git LFS"));
}

}  // namespace
}  // namespace lanefold
