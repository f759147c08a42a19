#include "models/shapes.h"

#include "models/model.h"

namespace lanefold {
namespace {

struct Shape {
  std::string_view name;
  std::string_view config;  // a scaled rope costs the same as a plain one, so none is given
};

constexpr Shape kShapes[] = {
    {"smollm2-135m", R"({
      "model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
      "num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 64, "vocab_size": 49152,
      "tie_word_embeddings": true, "max_position_embeddings": 8192, "rope_theta": 100000})"},
    {"llama-3.2-1b", R"({
      "model_type": "llama", "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
      "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 64, "vocab_size": 128256,
      "tie_word_embeddings": true, "max_position_embeddings": 131072, "rope_theta": 500000})"},
    {"llama-3.1-8b", R"({
      "model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
      "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 128256,
      "tie_word_embeddings": false, "max_position_embeddings": 131072, "rope_theta": 500000})"},
    {"qwen3-4b", R"({
      "model_type": "qwen3", "hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36,
      "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936,
      "tie_word_embeddings": true, "max_position_embeddings": 40960, "rope_theta": 1000000})"},
    {"qwen3-30b-a3b", R"({
      "model_type": "qwen3_moe", "hidden_size": 2048, "moe_intermediate_size": 768, "num_hidden_layers": 48,
      "num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": true,
      "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "vocab_size": 151936,
      "tie_word_embeddings": false, "max_position_embeddings": 40960, "rope_theta": 1000000})"},
    {"mamba2-2.7b", R"({
      "model_type": "mamba2", "hidden_size": 2560, "num_hidden_layers": 64, "num_heads": 80, "head_dim": 64,
      "state_size": 128, "n_groups": 1, "vocab_size": 50288, "tie_word_embeddings": true})"},
    {"bitnet-2b", R"({
      "model_type": "bitnet", "hidden_size": 2560, "intermediate_size": 6912, "num_hidden_layers": 30,
      "num_attention_heads": 20, "num_key_value_heads": 5, "head_dim": 128, "vocab_size": 128256,
      "tie_word_embeddings": true, "max_position_embeddings": 4096, "rope_theta": 500000})"},
};

}  // namespace

std::vector<std::string_view> shape_names() {
  std::vector<std::string_view> names;
  for (const Shape& shape : kShapes) names.push_back(shape.name);
  return names;
}

Result<Config> shape_config(std::string_view name, std::optional<int> layers) {
  std::string known;
  for (const Shape& shape : kShapes) {
    if (shape.name == name) {
      const std::string changes = layers ? formatted(R"({{"num_hidden_layers": {}}})", *layers) : "{}";
      return TRY(Config::parse(changes, formatted("the shape {}", name))).with_defaults(shape.config);
    }
    known += formatted("{}{}", known.empty() ? "" : ", ", shape.name);
  }
  return fail(ErrorKind::not_found, "there is no shape {}; choose one of {}", name, known);
}

}  // namespace lanefold
