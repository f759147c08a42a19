// What a model refuses, notes and records. test_families.py checks the numbers.

#include "models/model.h"

#include <random>
#include <set>

#include "checkpoint/safetensors_writer.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

std::vector<std::string_view> names_of(std::span<const Op> ops) {
  std::vector<std::string_view> names;
  for (const Op& op : ops) names.push_back(kind_of(op).name);
  return names;
}

std::vector<std::string_view> trunk_of(const Program& program) { return names_of(program.ops(Section::trunk)); }

/// A llama of one layer, to be spoilt.
class TinyLlama : public testing::Test {
 protected:
  /// `changes` are members of config.json, each after a comma. They win, since they come last.
  Result<Model> open(const std::string& changes = "") const {
    folder_.write("config.json", R"({"model_type": "llama", "vocab_size": 5, "hidden_size": 8, "intermediate_size": 6,
        "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 64,
        "tie_word_embeddings": true)" +
                                     changes + "}");
    folder_.write("model.safetensors", safetensors_of(tensors_));
    return Model::open(folder_.path());
  }

  Program program() const { return must(must(open()).record(8)).program; }

  void make_gemma() {
    for (const std::string name : {"pre", "post"})
      tensors_["model.layers.0." + name + "_feedforward_layernorm.weight"] = {{8}};
    for (const std::string name : {"q", "k"}) tensors_["model.layers.0.self_attn." + name + "_norm.weight"] = {{4}};
  }

  ScratchFolder folder_;
  std::map<std::string, TensorToWrite> tensors_ = {
      {"model.embed_tokens.weight", {{5, 8}}},
      {"model.layers.0.input_layernorm.weight", {{8}}},
      {"model.layers.0.self_attn.q_proj.weight", {{8, 8}}},
      {"model.layers.0.self_attn.k_proj.weight", {{4, 8}}},
      {"model.layers.0.self_attn.v_proj.weight", {{4, 8}}},
      {"model.layers.0.self_attn.o_proj.weight", {{8, 8}}},
      {"model.layers.0.post_attention_layernorm.weight", {{8}}},
      {"model.layers.0.mlp.gate_proj.weight", {{6, 8}}},
      {"model.layers.0.mlp.up_proj.weight", {{6, 8}}},
      {"model.layers.0.mlp.down_proj.weight", {{8, 6}}},
      {"model.norm.weight", {{8}}},
  };
};

TEST_F(TinyLlama, TellsItsFactsAndKeepsToItsContext) {
  const Model model = must(open());
  EXPECT_EQ(model.family(), "llama");
  EXPECT_EQ(model.vocabulary(), 5);
  EXPECT_EQ(model.max_context(), 64);
  EXPECT_TRUE(must(model.record(64)).notes.empty());
  EXPECT_TRUE(refused(model.record(65), ErrorKind::context_length, "a context of 65 tokens"));
  EXPECT_TRUE(refused(model.record(0), ErrorKind::context_length, "choose from 1 to 64"));
}

TEST_F(TinyLlama, ALayerIsFiveOpsAndTheHeadIsTheEmbedding) {
  const Program recorded = program();
  EXPECT_EQ(trunk_of(recorded),
            (std::vector<std::string_view>{"embed", "fused_linear", "fused_rope_attention", "fused_linear"}));
  EXPECT_EQ(names_of(recorded.ops(Section::head).first(3)),
            (std::vector<std::string_view>{"select_rows", "fused_linear", "fused_linear"}))
      << "only the outputs pass through the last MLP";
  EXPECT_EQ(std::get<Embed>(recorded.ops()[0]).table,
            std::get<FusedLinear>(recorded.ops(Section::head)[3]).projection.weight);
}

TEST_F(TinyLlama, OperandsAreBf16OnlyForBf16Weights) {
  EXPECT_EQ(program().operand_type(), DType::f16);
  for (auto& [name, tensor] : tensors_) {
    if (tensor.shape.size() == 2) tensor = {tensor.shape, "BF16", 2};
  }
  EXPECT_EQ(program().operand_type(), DType::bf16);
}

TEST_F(TinyLlama, EveryTensorIsNeeded) {
  const auto all = tensors_;
  for (const auto& [name, tensor] : all) {
    tensors_ = all;
    tensors_.erase(name);
    EXPECT_TRUE(refused(open(), ErrorKind::bad_input, "lacks the tensor " + name));
  }
  tensors_ = all;
  EXPECT_TRUE(refused(open(R"(, "tie_word_embeddings": false)"), ErrorKind::bad_input, "lacks the tensor lm_head"));
}

TEST_F(TinyLlama, RefusesAMisshapenOrQuantisedTensor) {
  TensorToWrite& down = tensors_["model.layers.0.mlp.down_proj.weight"];
  down = {{6, 8}};
  EXPECT_TRUE(refused(open(), ErrorKind::bad_input, "down_proj.weight with the shape [6, 8] where [8, 6] is needed"));
  down = {{8, 6}, "F8_E4M3", 1};
  EXPECT_TRUE(refused(open(), ErrorKind::unsupported, "down_proj.weight is stored as F8_E4M3"));
}

TEST_F(TinyLlama, RefusesAnUnexplainedTensor) {
  tensors_["model.layers.0.self_attn.q_proj.bias"] = {{8}};
  EXPECT_TRUE(refused(open(), ErrorKind::bad_input, "q_proj.bias, for which the model has no place"));
}

TEST_F(TinyLlama, RefusesWhatItDoesNotKnow) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("model_type": "bert")",
       R"(model_type is "bert", but lanefold knows only bitnet, gemma3, gemma3_text, gemma4)"},
      {R"("hidden_act": "mish")", R"(hidden_act is "mish")"},
      {R"("rope_scaling": {"type": "spiral"})", R"(rope_scaling.type is "spiral")"},
      {R"("rope_parameters": {"rope_type": "spiral"})", R"(rope_parameters.rope_type is "spiral")"},
      {R"("model_type": "mistral", "layer_types": ["linear_attention"])", "with linear_attention for layer 0"},
      {R"("model_type": "gemma3_text", "use_bidirectional_attention": true)", "only causal models"},
      {R"("model_type": "gemma3_text", "attn_logit_softcapping": 50)", "attn_logit_softcapping is 50"},
  };
  for (const auto& [change, words] : cases) EXPECT_TRUE(refused(open(", " + change), ErrorKind::unsupported, words));
}

TEST_F(TinyLlama, RefusesAConfigThatMakesNoSense) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("num_hidden_layers": 2000000000)", "num_hidden_layers is 2000000000"},
      {R"("hidden_size": 0)", "hidden_size is 0"},
      {R"("hidden_size": null)", "hidden_size is missing"},
      {R"("head_dim": 1000000000)", "head_dim is 1000000000"},
      {R"("head_dim": 5)", "head_dim is 5"},
      {R"("vocab_size": 8388608, "hidden_size": 16777216, "head_dim": 4)", "[8388608, 16777216] is needed"},
      {R"("num_attention_heads": 3)", "num_attention_heads is 3, which does not split a width of 8"},
      {R"("num_key_value_heads": 3)", "does not divide the 2 attention heads"},
      {R"("partial_rotary_factor": 0.75)", "partial_rotary_factor is 0.75"},
      {R"("rope_scaling": {"factor": 2})", "rope_scaling.rope_type is missing"},
      {R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"},
      {R"("rope_scaling": {"type": "longrope", "long_factor": [1]})", "must be a list of 2 numbers"},
      {R"("rope_parameters": {"full_attention": {}})", "rope_parameters.rope_type is missing"},
      {R"("model_type": "mistral", "layer_types": [])", "must be a list of 1 strings"},
  };
  for (const auto& [change, words] : cases) EXPECT_TRUE(refused(open(", " + change), ErrorKind::bad_input, words));
}

TEST_F(TinyLlama, AnyConfigIsEitherRefusedOrRecorded) {
  const char* keys[] = {"hidden_size",
                        "num_attention_heads",
                        "num_key_value_heads",
                        "head_dim",
                        "vocab_size",
                        "intermediate_size",
                        "sliding_window",
                        "sliding_window_pattern",
                        "layer_types",
                        "rope_theta",
                        "rope_scaling",
                        "rope_parameters",
                        "partial_rotary_factor",
                        "max_position_embeddings",
                        "original_max_position_embeddings",
                        "n_embd",
                        "n_head",
                        "n_inner",
                        "text_config",
                        "num_experts",
                        "num_experts_per_tok",
                        "moe_intermediate_size",
                        "n_group",
                        "n_groups",
                        "num_heads",
                        "mamba_n_heads",
                        "mamba_expand",
                        "linear_num_key_heads",
                        "num_kv_shared_layers",
                        "hybrid_override_pattern",
                        "per_layer_config",
                        "time_step_limit"};
  const char* values[] = {"0",
                          "1",
                          "3",
                          "-1",
                          "1024",
                          "16777216",
                          "1e300",
                          "0.01",
                          "null",
                          "true",
                          R"("x")",
                          "[]",
                          "{}",
                          R"({"type": "yarn"})",
                          R"({"type": "yarn", "factor": 1e38})",
                          R"({"type": "longrope"})"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string changes = formatted(R"(, "model_type": "{}")", families()[random() % families().size()].name);
    for (int i = 0; i < 3; ++i) {
      changes += formatted(R"(, "{}": {})", keys[random() % std::size(keys)], values[random() % std::size(values)]);
    }
    const Result<Model> model = open(changes);
    if (model) {
      EXPECT_TRUE(model->record(model->max_context())) << changes;
    } else {
      EXPECT_TRUE(model.error().kind == ErrorKind::bad_input || model.error().kind == ErrorKind::unsupported);
    }
  }
}

TEST_F(TinyLlama, LongropeSaysWhichFactorsItUses) {
  const Model model = must(open(R"(, "original_max_position_embeddings": 16,
      "rope_scaling": {"type": "longrope", "short_factor": [1, 1], "long_factor": [2, 2]})"));
  EXPECT_TRUE(must(model.record(16)).notes.at(0).starts_with("longrope uses its short factors"));
  EXPECT_TRUE(must(model.record(17)).notes.at(0).starts_with("longrope uses its long factors"));
}

TEST_F(TinyLlama, OtherSpellingsOfARopeGiveTheSameFrequencies) {
  const auto frequencies = [&](const std::string& changes) {
    const Program recorded = must(must(open(changes)).record(8)).program;
    return recorded[std::get<FusedRopeAttention>(recorded.ops()[2]).append.rope.frequencies].read_all();
  };
  for (const std::string name : {"longrope", "su", "yarn"}) {
    EXPECT_EQ(frequencies(R"(, "rope_parameters": {"rope_theta": 16},
        "rope_scaling": {"short_factor": [2, 4], "long_factor": [8, 8], "type": ")" +
                          name + R"("})"),
              (std::vector{1.0F / 2, 0.25F / 4}));
  }
}

TEST_F(TinyLlama, YarnStretchesTheContext) {
  EXPECT_EQ(must(open(R"(, "rope_scaling": {"type": "yarn", "factor": 4})")).max_context(), 256);
}

TEST_F(TinyLlama, AsAMultimodalGemmaItNotesTheVisionTower) {
  make_gemma();
  for (const auto& [name, tensor] : std::exchange(tensors_, {})) tensors_["language_model." + name] = tensor;
  tensors_["vision_tower.patches.weight"] = {{3}};
  const std::string gemma =
      R"(, "model_type": "gemma3", "text_config": {"vocab_size": 5, "hidden_size": 8, "head_dim": 4,
      "intermediate_size": 6, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1})";
  const Recording recording = must(must(open(gemma)).record(8));
  EXPECT_NE(recording.notes.at(0).find("vision tower is not loaded"), std::string::npos);
  EXPECT_EQ(recording.program.operand_type(), DType::bf16);

  tensors_["vision_tower_two.weight"] = {{3}};
  EXPECT_TRUE(refused(open(gemma), ErrorKind::bad_input, "vision_tower_two.weight"));
}

TEST(Shapes, HaveThePublishedNumberOfParameters) {
  const std::map<std::string_view, int64_t> published = {
      {"smollm2-135m", 134'515'008}, {"llama-3.2-1b", 1'235'814'400},   {"llama-3.1-8b", 8'030'261'248},
      {"qwen3-4b", 4'022'468'096},   {"qwen3-30b-a3b", 30'532'122'624}, {"mamba2-2.7b", 2'702'599'680},
      {"bitnet-2b", 2'412'820'480}};
  for (const std::string_view name : shape_names()) {
    const Program program = must(must(Model::from_shape(name, "bf16")).record(8)).program;
    int64_t parameters = 0;
    for (const Weight& weight : program.weights()) {
      if (weight.name() != "rope frequencies") parameters += int64_t{weight.experts()} * weight.rows() * weight.columns;
    }
    EXPECT_EQ(parameters, published.at(name)) << name;
  }
}

TEST(Shapes, ExpertsAreTwoOpsAndEachHasItsOwnSeed) {
  const Program program = must(must(Model::from_shape("qwen3-30b-a3b", "Q4_K", 1)).record(8)).program;
  ASSERT_EQ(trunk_of(program),
            (std::vector<std::string_view>{"embed", "fused_linear", "fused_rope_attention", "fused_linear"}));
  ASSERT_EQ(names_of(program.ops(Section::head).first(3)),
            (std::vector<std::string_view>{"select_rows", "fused_linear", "fused_routed_moe"}));
  EXPECT_FALSE(program[std::get<FusedLinear>(program.ops(Section::head)[1]).projection.weight].quantized());
  std::set<uint32_t> seeds;
  for (const WeightId id : std::get<FusedRoutedMoe>(program.ops(Section::head)[2]).operands().matrices) {
    EXPECT_TRUE(program[id].quantized());
    for (int expert = 0; expert < program[id].experts(); ++expert)
      seeds.insert(program[id].expert(expert).parts[0].seed);
  }
  EXPECT_EQ(seeds.size(), 3U * 128);
  EXPECT_TRUE(refused(Model::from_shape("qwen3-30b-a3b", "bitnet", 1), ErrorKind::unsupported, "an expert cannot be"));
}

TEST(Shapes, AMambaLayerIsFourOpsAndForgets) {
  const Program program = must(must(Model::from_shape("mamba2-2.7b", "Q4_0", 1)).record(8)).program;
  ASSERT_EQ(trunk_of(program),
            (std::vector<std::string_view>{"embed", "fused_linear", "causal_conv", "ssm_update", "fused_linear"}));
  for (const float rate : program[std::get<SsmUpdate>(program.ops()[3]).scan.decay.rates].read_all()) {
    ASSERT_NEAR(rate, -1, 0.1);
  }
}

TEST(Shapes, TakeAFormatAndANumberOfLayers) {
  const Program program = must(must(Model::from_shape("smollm2-135m", "f32", 2)).record(8)).program;
  EXPECT_EQ(program.caches().size(), 2U);
  const auto& qkv = std::get<FusedLinear>(program.ops()[1]);
  EXPECT_EQ(program[qkv.projection.weight].type(), DType::f32);
  for (const float gain : program[qkv.norm.weight].read_all()) ASSERT_NEAR(gain, 1, 0.1);

  EXPECT_TRUE(refused(Model::from_shape("llama-9", "f16"), ErrorKind::not_found, "choose one of smollm2-135m"));
  EXPECT_TRUE(refused(Model::from_shape("qwen3-4b", "q9"), ErrorKind::unsupported, "no weight format q9"));
  EXPECT_TRUE(refused(Model::from_shape("qwen3-4b", "f16", 0), ErrorKind::bad_input, "num_hidden_layers is 0"));
}

}  // namespace
}  // namespace lanefold
