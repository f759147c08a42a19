#include "text/tokenizer/tokenizer.h"

#include <random>

#include "support/results.h"
#include "support/scratch_folder.h"
#include "text/tokenizer/sample_tokenizer.h"
#include "text/tokenizer/stream_decoder.h"
#include "text/tokenizer/tokenizer_json.h"
#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

using Ids = std::vector<TokenId>;
using Deltas = std::vector<std::string>;
using enum ErrorKind;

constexpr TokenId byte_token(int byte) { return 20 + byte; }

Result<Tokenizer> load(std::string_view json, std::string_view config = "{}") {
  const ScratchFolder folder;
  folder.write("tokenizer.json", json);
  folder.write("tokenizer_config.json", config);
  return Tokenizer::load(folder.path());
}

Tokenizer sample(const TokenizerParts& parts = {}) { return must(load(sample_tokenizer(parts))); }

Deltas stream(const Ids& ids, DecodeOptions options = {}) {
  StreamDecoder decoder(sample(), options);
  Deltas deltas;
  for (const TokenId id : ids) deltas.push_back(decoder.push(id));
  deltas.push_back(decoder.finish());
  return deltas;
}

TEST(Tokenizer, AChatGetsOnlyTheBosThatItsTemplatePrints) {
  const Tokenizer tokenizer = must(load(sample_tokenizer(), R"({"add_bos_token": true})"));
  EXPECT_EQ(must(tokenizer.encode(Prompt{"<s> if"})), (Ids{1, 8}));
  EXPECT_EQ(must(tokenizer.encode("if", true)), (Ids{1, 8}));
}

TEST(Tokenizer, MergesCannotForgeASpecialToken) {
  EXPECT_EQ(must(sample().encode(Prompt{"<s><s>", {{3, 6}}})), (Ids{1, 13, 12}));
}

TEST(Tokenizer, RefusesBadText) {
  const Tokenizer tokenizer = sample();
  EXPECT_TRUE(refused(tokenizer.encode("caf\xe9", false), bad_input, "UTF-8 at byte 3 (0xE9)"));
  EXPECT_TRUE(refused(tokenizer.encode(Prompt{"x\xed\xa0\x80"}), bad_input, "UTF-8 at byte 1"));
  EXPECT_TRUE(refused(tokenizer.encode(Prompt{"if", {{1, 3}}}), bad_input, "literal range 1 to 3"));
  EXPECT_TRUE(refused(tokenizer.encode(Prompt{"if", {{1, 2}, {0, 1}}}), bad_input, "literal range 0 to 1"));
  EXPECT_TRUE(refused(tokenizer.encode(std::string(kMaxTextBytes + 1, 'x'), false), bad_input, "limit of 32"));
}

TEST(Tokenizer, StopsAPatternOrNormalizerThatExplodes) {
  const std::string text = std::string(5000, 'x') + "iz";
  EXPECT_TRUE(refused(sample({{"pre_tokenizer", split_by("(x|xx){1,60}z")}}).encode(text, false), bad_input, "costly"));
  const std::string grow = R"({"type": "Replace", "pattern": {"String": "x"}, "content": "xxxxxxxxxxxxxxxx"})";
  EXPECT_TRUE(refused(sample({{"normalizer", grow}}).encode(text, false), bad_input, "times longer"));
}

TEST(Tokenizer, SaysOnceThatItLeftTextOut) {
  const Tokenizer tokenizer = sample({{"options", R"("type": "BPE")"}});
  testing::internal::CaptureStderr();
  EXPECT_EQ(must(tokenizer.encode("if?", false)), Ids{8});
  EXPECT_NE(testing::internal::GetCapturedStderr().find("left out"), std::string::npos);
  testing::internal::CaptureStderr();
  must(tokenizer.encode("if?", false));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(StreamDecoder, HoldsBackAnUnfinishedCharacter) {
  EXPECT_EQ(stream({byte_token(0xf0), byte_token(0x9f), byte_token(0xa6), byte_token(0x80)}),
            (Deltas{"", "", "", "🦀", ""}));
  EXPECT_EQ(stream({byte_token(0xf0), byte_token(0x9f)}), (Deltas{"", "", "\uFFFD"}));
  EXPECT_EQ(stream({byte_token(0xf0), 6}), (Deltas{"", "\uFFFDx", ""}));
}

TEST(StreamDecoder, KeepsIndentation) {
  EXPECT_EQ(stream({3, 8, 9}), (Deltas{"", " if", " x", ""}));
  EXPECT_EQ(stream({3, 8, 9}, {.continues_prompt = true}), (Deltas{" ", " if", " x", ""}));
}

TEST(StreamDecoder, PassesOverSpecialAndUnknownIds) {
  EXPECT_EQ(stream({1, -1, 15, INT32_MAX, 8}, {.skip_special_tokens = true}), (Deltas{"", "", "", "", "if", ""}));
}

TEST(TokenizerFiles, AByteOrderMarkChangesNothing) {
  const Tokenizer tokenizer = must(load("\uFEFF" + sample_tokenizer(), "\uFEFF{\"eos_token\": \"</s>\"}\r\n"));
  EXPECT_EQ(must(tokenizer.encode("if x", false)), (Ids{8, 9}));
  EXPECT_EQ(tokenizer.eos(), 2);
}

TEST(TokenizerFiles, RefusesWhatIsNotATokenizer) {
  EXPECT_TRUE(refused(Tokenizer::load(ScratchFolder().path()), not_found, "tokenizer.json is missing"));
  EXPECT_TRUE(refused(load(""), bad_input, "not valid JSON"));
  EXPECT_TRUE(refused(load(sample_tokenizer().substr(0, 900)), bad_input, "tokenizer.json: not valid JSON"));
  EXPECT_TRUE(refused(load(std::string(100'000, '[') + std::string(100'000, ']')), bad_input, "too deep"));
  EXPECT_TRUE(refused(load("[]"), bad_input, "no 'model'"));
  EXPECT_TRUE(refused(load("version https://git-lfs.github.com/spec/v1\n"), bad_input, "Git LFS"));
}

TEST(TokenizerFiles, RefusesEachBadPartByName) {
  struct Case {
    std::string part;
    std::string json;
    ErrorKind kind;
    std::string words;
  };
  const std::vector<Case> cases{
      {"options", R"("type": "Unigram")", unsupported, "'Unigram'"},
      {"options", R"("dropout": 0.1)", unsupported, "'dropout'"},
      {"options", R"("end_of_word_suffix": "</w>")", unsupported, "'end_of_word_suffix'"},
      {"options", R"("unk_token": "?")", bad_input, "unk_token '?'"},
      {"options", R"("fuse_unk": "yes")", bad_input, "'fuse_unk' is \"yes\""},
      {"vocab", "[]", bad_input, "'vocab'"},
      {"vocab", R"({"a": 0, "b": 0})", bad_input, "share the id 0"},
      {"vocab", R"({"a": 4000000000})", bad_input, "4000000000"},
      {"vocab", R"({"a": -1})", bad_input, "id -1"},
      {"vocab", R"({"a": 0.5})", bad_input, "whole number"},
      {"vocab", "{\"" + std::string(5000, 'a') + "\": 0}", bad_input, "4096 bytes"},
      {"merges", R"(["x f"])", bad_input, "'x' and 'f'"},
      {"merges", R"([["x"]])", bad_input, "not a pair"},
      {"added_tokens", R"([{"id": 1}])", bad_input, "added_tokens: 'content' is missing"},
      {"normalizer", R"({"type": "Precompiled"})", unsupported, "normalizer: the type 'Precompiled'"},
      {"pre_tokenizer", R"({"type": "UnicodeScripts"})", unsupported, "pre_tokenizer: the type 'UnicodeScripts'"},
      {"pre_tokenizer", split_by("x", "Shuffled"), unsupported, "'Shuffled'"},
      {"pre_tokenizer", split_by("(x"), bad_input, "'(x' is not valid"},
      {"pre_tokenizer", split_by(R"(\\h+)"), unsupported, R"(uses '\h')"},
      {"pre_tokenizer", split_by("[a-z&&x]"), unsupported, "uses '&&'"},
      {"pre_tokenizer", split_by("x{1,3}+"), unsupported, "uses '}+'"},
      {"pre_tokenizer", R"({"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "ByteLevel"}]})",
       unsupported, "limit of 3 times"},
      {"post_processor", R"({"type": "BertProcessing"})", unsupported, "'BertProcessing'"},
      {"post_processor", replaced(R"({"type": "TemplateProcessing", "single": [$, $]})", "$", R"({"Sequence": {}})"),
       unsupported, "2 times"},
      {"decoder", "null", unsupported, "decoder: there is none"},
      {"decoder", R"({"type": "CTC"})", unsupported, "'CTC'"},
  };
  for (const Case& bad : cases) {
    EXPECT_TRUE(refused(load(sample_tokenizer({{bad.part, bad.json}})), bad.kind, bad.words)) << bad.json;
  }
  EXPECT_TRUE(refused(load(replaced(sample_tokenizer(), "[1]", "[999]")), bad_input, "adds the id 999"));
}

TEST(TokenizerFiles, RefusesBadSettings) {
  const std::string json = sample_tokenizer();
  EXPECT_TRUE(refused(load(json, "[]"), bad_input, "tokenizer_config.json is not a JSON object"));
  EXPECT_TRUE(refused(load(json, R"({"tokenizer_class": "T5Tokenizer"})"), unsupported, "'T5Tokenizer'"));
  EXPECT_TRUE(refused(load(json, R"({"split_special_tokens": true})"), unsupported, "split_special_tokens"));
  EXPECT_TRUE(refused(load(json, R"({"added_tokens_decoder": {"one": {}}})"), bad_input, "'one'"));
}

TEST(TokenizerFiles, ADamagedFileIsRefusedOrStillDecodesToValidText) {
  const std::string intact = sample_tokenizer();
  std::mt19937 random(1);
  int accepted = 0;
  testing::internal::CaptureStderr();  // many of these files earn a warning
  for (int trial = 0; trial < 3000; ++trial) {
    std::string json = intact;
    json[random() % 1200] = json[random() % 1200];  // the settings come first
    const Result<Tokenizer> tokenizer = parse_tokenizer_json(json).and_then(Tokenizer::build);
    if (!tokenizer) continue;
    ++accepted;
    EXPECT_FALSE(find_invalid_utf8(tokenizer->decode(must(tokenizer->encode(" if 🦀<s> x </s> ", true))))) << json;
  }
  testing::internal::GetCapturedStderr();
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace lanefold
