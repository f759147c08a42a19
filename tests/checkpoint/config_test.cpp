#include "checkpoint/config.h"

#include <limits>

#include "checkpoint/generation_config.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

Config config_of(std::string_view text) { return must(Config::parse(text, "config.json")); }

TEST(Config, ReadsEachType) {
  const Config config = config_of(R"({"n": 8192.0, "x": 0.5, "on": true, "s": "a", "in": {"list": [1, 2.5]}})");
  EXPECT_EQ(config.size("n"), 8192);
  EXPECT_EQ(config.number("x", 0, 1), 0.5);
  EXPECT_TRUE(config.flag("on"));
  EXPECT_EQ(config.text("s"), "a");
  EXPECT_EQ(config.section("in").positives("list", 2), (std::vector{1.0, 2.5}));
  EXPECT_EQ(config.section("absent").size("n", 3), 3);
  EXPECT_TRUE(config.status());
}

TEST(Config, TakesInfinityAsPythonAndTransformersWriteIt) {
  const ScratchFolder folder;
  const Config config =
      must(Config::read(folder.write("config.json", R"({"text": "\" Infinity NaN", "old": [0.5, Infinity],
      "new": [0.5, {"__float__": "Infinity"}], "unread": NaN, "wrong": [0, -Infinity]})")));
  const std::pair limits(0.5F, std::numeric_limits<float>::infinity());
  EXPECT_EQ(config.limits("old"), limits);
  EXPECT_EQ(config.limits("new"), limits);
  EXPECT_EQ(config.text("text"), "\" Infinity NaN");
  EXPECT_TRUE(config.status());
  config.limits("wrong");
  EXPECT_TRUE(refused(config.status(), ErrorKind::bad_input, "must be a lower and an upper limit"));
  EXPECT_TRUE(refused(Config::read(folder.write("cut.json", "[Infinity")), ErrorKind::bad_input, "not valid JSON"));
}

TEST(Config, AWrittenNullBeatsADefault) {
  const Config config = config_of(R"({"a": 1, "b": null})").with_defaults(R"({"a": 7, "b": 7, "c": 7})");
  EXPECT_EQ(config.size("a"), 1);
  EXPECT_FALSE(config.has("b"));
  EXPECT_EQ(config.size("c"), 7);
}

TEST(Config, AnErrorNamesTheKeyAndTheValue) {
  for (const std::string value : {"0", "-1", "1.5", "16777217", "18446744073709551615", "1e+300", R"("8")", "[8]"}) {
    const Config config = config_of(R"({"text": {"n": )" + value + "}}");
    EXPECT_EQ(config.section("text").size("n"), 1);
    EXPECT_TRUE(refused(config.status(), ErrorKind::bad_input,
                        "config.json: text.n is " + value + ", but must be a whole number from 1 to 16777216"));
  }
}

TEST(Config, KeepsTheFirstError) {
  const Config config = config_of(R"({"on": 1})");
  config.text("name");
  config.flag("on");
  EXPECT_TRUE(refused(config.status(), ErrorKind::bad_input, "name is missing"));
}

TEST(Config, ShortensALongValue) {
  const Config config = config_of(R"({"n": ")" + std::string(10000, 'x') + R"("})");
  config.size("n");
  EXPECT_LT(config.status().error().message.size(), 200U);
}

TEST(Config, MustBeAnObject) {
  EXPECT_TRUE(refused(Config::parse("[]", "config.json"), ErrorKind::bad_input, "holds a JSON array"));
}

TEST(GenerationConfig, LeavesEmptyWhatIsNotSaid) {
  const ScratchFolder folder;
  EXPECT_TRUE(must(read_generation_config(folder.path())).eos_tokens.empty());
  folder.write("generation_config.json", R"({"temperature": 0.5, "top_p": null})");
  const GenerationConfig config = must(read_generation_config(folder.path()));
  EXPECT_EQ(config.temperature, 0.5F);
  EXPECT_FALSE(config.do_sample || config.top_k || config.top_p || config.min_p || config.repetition_penalty);
}

TEST(GenerationConfig, ReadsEverySettingAndBothFilesEndTokens) {
  const ScratchFolder folder;
  folder.write("config.json", R"({"eos_token_id": 9, "text_config": {"eos_token_id": [1, 4]}})");
  folder.write("generation_config.json", R"({"eos_token_id": [9, 2], "do_sample": false, "top_k": 20, "top_p": 0.75,
                                             "min_p": 0.25, "repetition_penalty": 1.5})");
  const GenerationConfig config = must(read_generation_config(folder.path()));
  EXPECT_EQ(config.eos_tokens, (std::vector{1, 2, 4, 9}));
  EXPECT_EQ(config.do_sample, false);
  EXPECT_EQ(config.top_k, 20);
  EXPECT_EQ(config.top_p, 0.75F);
  EXPECT_EQ(config.min_p, 0.25F);
  EXPECT_EQ(config.repetition_penalty, 1.5F);
}

TEST(GenerationConfig, RefusesBadValues) {
  const ScratchFolder folder;
  const std::pair<std::string, std::string> cases[] = {
      {R"({"top_p": 1.5})", "generation_config.json: top_p is 1.5"},
      {R"({"repetition_penalty": 0})", "repetition_penalty is 0"},
      {R"({"eos_token_id": [2, "</s>"]})", R"(eos_token_id is [2,"</s>"])"},
      {"{", "not valid JSON"},
  };
  for (const auto& [text, words] : cases) {
    folder.write("generation_config.json", text);
    EXPECT_TRUE(refused(read_generation_config(folder.path()), ErrorKind::bad_input, words));
  }
}

}  // namespace
}  // namespace lanefold
