// What a GGUF is refused for. test_formats.py checks the numbers.

#include <random>

#include "checkpoint/generation_config.h"
#include "models/gguf_exercise.h"
#include "models/gguf_writer.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

class TinyGguf : public testing::Test, protected GgufWriter {
 protected:
  Result<Model> open(const std::string& bytes) const { return Model::open(folder_.write("model.gguf", bytes)); }
  Result<Model> open() const { return open(file()); }
  testing::AssertionResult is_bad(std::string_view words) const { return refused(open(), ErrorKind::bad_input, words); }
  testing::AssertionResult is_unsupported(std::string_view words) const {
    return refused(open(), ErrorKind::unsupported, words);
  }

  ScratchFolder folder_;
};

TEST_F(TinyGguf, IsFoundByNameByItsLettersOrAloneInAFolder) {
  EXPECT_EQ(must(open()).max_context(), 64);
  EXPECT_EQ(must(Model::open(folder_.write("sha256-1", file()))).vocabulary(), 8);
  folder_.write("mmproj-f16.gguf", "");
  EXPECT_EQ(must(Model::open(folder_.path())).family(), "llama");
  folder_.write("other.gguf", "");
  EXPECT_TRUE(refused(Model::open(folder_.path()), ErrorKind::bad_input, "one of the files model.gguf, other.gguf"));
}

TEST_F(TinyGguf, RefusesAFileThatIsNotWhole) {
  const std::string bytes = file();
  EXPECT_TRUE(refused(open(bytes.substr(0, bytes.size() - 100)), ErrorKind::bad_input, "bytes short of"));
  EXPECT_TRUE(refused(open("version https://git-lfs.github.com/spec/v1\n"), ErrorKind::bad_input, "Git LFS pointer"));
  EXPECT_TRUE(refused(open("<html>"), ErrorKind::bad_input, "does not start with the letters GGUF"));
  for (size_t size = 4; size < header().size(); ++size) {
    ASSERT_TRUE(refused(parse_gguf(std::as_bytes(std::span(bytes)).first(size), "a"), ErrorKind::bad_input,
                        "ends inside its header"));
  }
  version = 3 << 24;
  EXPECT_TRUE(is_unsupported("little-endian"));
}

TEST_F(TinyGguf, RefusesCountsPastTheLimits) {
  const std::string huge = bytes_of(uint64_t{1} << 62);
  EXPECT_TRUE(refused(open(file().replace(8, 8, huge)), ErrorKind::bad_input, "tensors, and the limit is 65,536"));
  EXPECT_TRUE(refused(open(file().replace(16, 8, huge)), ErrorKind::bad_input, "keys, and the limit is 4,096"));
  keys["a"] = list(10, uint64_t{1} << 61, "");
  EXPECT_TRUE(is_bad("items, and the limit"));
  keys["a"] = list(9, 1, list(4, 0, ""));
  EXPECT_TRUE(is_bad("neither a number nor a text"));
}

TEST_F(TinyGguf, RefusesATensorThatMakesNoSense) {
  const std::pair<Entry, std::string> cases[] = {
      {{{32, 0}}, "has a zero dimension"},
      {{{uint64_t{1} << 32, uint64_t{1} << 32}}, "too large for any file"},
      {{{1, 1, 1, 1, 1}}, "5 dimensions"},
      {{{32, 32}, 12}, "not made of whole blocks of Q4_K"},
      {{{32, 1}, 36}, "not made of whole blocks of I2_S"},
      {{{32, 32}, 2, 0}, "which is not a multiple of 32 from"},
      {{{32, 32}, 2, ~uint64_t{0} - 31}, "bytes before it"},
      {{{64, 32}, 2}, "blk.0.ffn_up.weight with the shape [32, 64] where [32, 32] is needed"},
  };
  for (const auto& [entry, words] : cases) {
    tensors["blk.0.ffn_up.weight"] = entry;
    EXPECT_TRUE(is_bad(words));
  }
}

TEST_F(TinyGguf, NamesTheTensorAndTheTypeThatItLacks) {
  tensors["blk.0.ffn_up.weight"].type = 17;
  EXPECT_TRUE(
      is_unsupported("blk.0.ffn_up.weight is stored as IQ2_XS, which no back end runs (cpu, cuda or rocm); use"));
  EXPECT_TRUE(load_tokenizer(folder_.path()));
  tensors["blk.0.ffn_up.weight"].type = 99;
  EXPECT_TRUE(is_unsupported("blk.0.ffn_up.weight: it is stored as GGUF type 99"));
}

TEST_F(TinyGguf, RefusesWhatItWouldOtherwiseIgnore) {
  const auto whole_keys = keys;
  const std::pair<std::string, std::string> cases[] = {
      {"general.architecture", text("mamba\xff")}, {"llama.rope.scaling.type", text("spiral")},
      {"prism.hadamard.version", whole(1)},        {"llama.rope.dimension_count", whole(8)},
      {"llama.rope.scaling.attn_factor", real(2)},
  };
  for (const auto& [key, value] : cases) {
    keys = whole_keys;
    keys[key] = value;
    EXPECT_TRUE(is_unsupported(key + " is "));
  }
  keys = whole_keys;
  tensors["lm_head.weight"] = {{32, 8}};
  EXPECT_TRUE(is_bad("the tensor lm_head.weight, for which the model has no place"));
}

TEST_F(TinyGguf, WithExpertsIsAMixtralWhoseBanksMustBeWhole) {
  keys["llama.expert_count"] = whole(3);
  keys["llama.expert_used_count"] = whole(2);
  tensors["blk.0.ffn_gate_inp.weight"] = {{32, 3}};
  for (const std::string name : {"blk.0.ffn_gate", "blk.0.ffn_up", "blk.0.ffn_down"}) {
    tensors.erase(name + ".weight");
    tensors[name + "_exps.weight"] = {{32, 32, 3}, 2};
  }
  EXPECT_EQ(must(open()).family(), "mixtral");
  tensors["blk.0.ffn_up_exps.weight"] = {{32, 32, 2}, 2};
  EXPECT_TRUE(is_bad("blk.0.ffn_up_exps.weight with the shape [2, 32, 32] where [3, 32, 32] is needed"));
  keys["llama.attention.head_count_kv"] = list(0, 2, "\1\1");
  EXPECT_TRUE(is_bad("head_count_kv is \"a list of 2\", but must hold a count for each of 1 layers"));
}

TEST_F(TinyGguf, LeavesOutTheLayersThatPredictAhead) {
  for (const auto& [key, value] : GgufWriter().keys) {
    if (key.starts_with("llama.")) keys["glm4moe" + key.substr(5)] = value;
  }
  keys["general.architecture"] = text("glm4moe");
  keys["glm4moe.block_count"] = keys["glm4moe.expert_count"] = whole(2);
  keys["glm4moe.leading_dense_block_count"] = keys["glm4moe.expert_used_count"] = whole(1);
  keys["glm4moe.nextn_predict_layers"] = whole(1);
  tensors["blk.1.nextn.eh_proj.weight"] = tensors["blk.1.attn_q.weight"] = {{32, 32}};
  EXPECT_TRUE(must(open()).has_prediction_head());
  tensors["blk.2.attn_q.weight"] = {{32, 32}};
  EXPECT_TRUE(is_bad("blk.2.attn_q.weight, for which the model has no place"));
}

TEST_F(TinyGguf, GptOssGoesOnPastTheEndOfItsReasoning) {
  keys["tokenizer.ggml.tokens"] = texts({"<|end|>", "<|return|>", "<|call|>"});
  EXPECT_EQ(must(read_generation_config(folder_.write("model.gguf", file()))).eos_tokens, (std::vector{1, 2}));
}

TEST_F(TinyGguf, ASplitModelNeedsEveryPartUnderItsName) {
  GgufWriter second = *this;
  second.tensors = {};
  second.tensors.insert(tensors.extract("output_norm.weight"));
  keys["split.count"] = whole(2);
  second.keys = {{"split.count", whole(2)}, {"split.no", whole(1)}};
  EXPECT_TRUE(is_bad("says that it is part 1 of 2, and its name does not"));
  const auto first = folder_.write("m-00001-of-00002.gguf", file());
  EXPECT_TRUE(refused(Model::open(first), ErrorKind::not_found, "m-00002-of-00002.gguf is missing"));
  EXPECT_TRUE(Model::open(folder_.write("m-00002-of-00002.gguf", second.file())));
  second.tensors["blk.0.ffn_norm.weight"] = {{32}};
  folder_.write("m-00002-of-00002.gguf", second.file());
  EXPECT_TRUE(refused(Model::open(first), ErrorKind::bad_input, "which another shard holds too"));
}

TEST_F(TinyGguf, ABitNetHasSquaredReluUnlessItSaysOtherwise) {
  for (const auto& [key, value] : GgufWriter().keys) {
    if (key.starts_with("llama.")) keys["bitnet-b1.58" + key.substr(5)] = value;
  }
  keys["general.architecture"] = text("bitnet-b1.58");
  tensors["blk.0.attn_sub_norm.weight"] = tensors["blk.0.ffn_sub_norm.weight"] = {{32}};
  const auto activation = [&] {
    return std::get<BitLinear>(must(must(open()).record(8)).program.ops()[5]).linear.activation;
  };
  EXPECT_EQ(activation(), Activation::relu_squared);
  keys["bitnet-b1.58.hidden_activation"] = text("silu");
  EXPECT_EQ(activation(), Activation::silu);
}

TEST_F(TinyGguf, HasItsOwnVocabularyTemplateAndSampling) {
  keys["tokenizer.chat_template"] = text("{{ bos_token }}{{ messages[0].content }}<|im_end|>");
  keys["tokenizer.ggml.token_type"] = list(0, 8, "\2\3\3\1\1\1\1\1");
  keys["tokenizer.ggml.eos_token_id"] = whole(2);
  keys["general.sampling.temp"] = real(0.5F);
  const auto path = folder_.write("model.gguf", file());
  const Tokenizer tokenizer = must(load_tokenizer(path));
  // All scores tie, so the leftmost pair goes first, though its piece comes later in the vocabulary.
  EXPECT_EQ(must(tokenizer.encode("aaa", true)), (std::vector{1, 6, 5}));
  const std::vector<ChatMessage> messages{{"user", "a"}};
  EXPECT_EQ(must(tokenizer.encode(must(must(load_chat_template(path, tokenizer))->render(messages)))),
            (std::vector{1, 6, 7}));
  const GenerationConfig config = must(read_generation_config(path));
  EXPECT_EQ(config.eos_tokens, (std::vector{2, 7}));
  EXPECT_EQ(config.temperature, 0.5F);
}

TEST_F(TinyGguf, RefusesAVocabularyThatItCannotFollow) {
  const auto load = [&] { return load_tokenizer(folder_.write("model.gguf", file())); };
  keys["tokenizer.ggml.scores"] = list(0, 1, "\1");
  EXPECT_TRUE(refused(load(), ErrorKind::bad_input, "but there are 8 tokens"));
  keys.erase("tokenizer.ggml.scores");
  keys["tokenizer.ggml.model"] = text("gpt2");
  keys["tokenizer.ggml.pre"] = text("novel");
  EXPECT_TRUE(refused(load(), ErrorKind::unsupported, "the pre-tokenizer 'novel'"));
  keys.erase("tokenizer.ggml.tokens");
  EXPECT_TRUE(refused(load(), ErrorKind::unsupported, "has no vocabulary"));
  EXPECT_TRUE(open());
}

TEST_F(TinyGguf, AnyDamageToTheHeaderIsRefusedOrHarmless) {
  const std::string bytes = file();
  const size_t header_bytes = header().size();
  std::mt19937 random(1);
  int loaded = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string damaged = bytes;
    damaged[random() % header_bytes] = static_cast<char>(trial % 2 == 0 ? random() : random() % 40);
    loaded += exercise_gguf(damaged) ? 1 : 0;
  }
  EXPECT_GT(loaded, 0);
  EXPECT_LT(loaded, kTrials / 2);
}

}  // namespace
}  // namespace lanefold
