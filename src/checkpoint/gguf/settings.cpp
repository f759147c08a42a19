#include "checkpoint/gguf/settings.h"

#include <algorithm>
#include <cmath>

namespace lanefold {
namespace {

constexpr Word kRopeScalings[] = {{"none"}, {"linear"}, {"yarn"}, {"longrope"}};
constexpr Word kActivations[] = {{"relu2"}, {"silu"}, {"swish"}, {"relu"}, {"gelu"}, {"gelu_pytorch_tanh"}};

constexpr size_t kMaxRopePairs = 4096;

}  // namespace

void Settings::refuse_unless_absent(std::string_view name, std::string_view complaint) {
  if (metadata().has(key(name))) metadata().refuse(key(name), complaint, ErrorKind::unsupported);
}

void Settings::read_tables() {
  const auto table = gguf_.tensors.find("token_embd.weight");
  set("vocab_size", table == gguf_.tensors.end() ? 1 : table->second.shape.front());
  set("tie_word_embeddings", !gguf_.tensors.contains("output.weight"));
}

void Settings::read_decoder() {
  if (metadata().integer(key("expert_count"), 0, kMaxConfigSize, 0) > 0) {
    refuse_unless_absent("expert_count", "but lanefold runs only the dense models of this architecture");
  }
  if (!metadata().flag(key("attention.causal"), true)) {
    refuse_unless_absent("attention.causal", "but lanefold runs only causal models");
  }
  layers_ = metadata().size(key("block_count"));
  width_ = metadata().size(key("embedding_length"));
  heads_ = metadata().size(key("attention.head_count"));
  head_size_ = metadata().size(key("attention.key_length"), std::max(width_ / heads_, 1));
  set("num_hidden_layers", layers_);
  set("hidden_size", width_);
  set("num_attention_heads", heads_);
  set("head_dim", head_size_);
  set("num_key_value_heads", metadata().size(key("attention.head_count_kv"), heads_));
  set("intermediate_size", metadata().size(key("feed_forward_length")));
  set("max_position_embeddings", metadata().size(key("context_length")));
  set("rms_norm_eps", metadata().positive(key("attention.layer_norm_rms_epsilon")));
  set("attention_bias", gguf_.tensors.contains("blk.0.attn_q.bias"));
  set("mlp_bias", gguf_.tensors.contains("blk.0.ffn_up.bias"));
  read_tables();
  read_rope();
}

/// A JSON list. Llama 3's and longrope's factors are stored as tensors.
std::string Settings::take_factors(const std::string& tensor, double multiple) {
  const auto stored = gguf_.tensors.extract(tensor);
  if (!stored || !stored.mapped().type || stored.mapped().shape.size() != 1) return "null";
  std::vector<float> factors(std::min<size_t>(stored.mapped().shape.front(), kMaxRopePairs));
  widen(*stored.mapped().type, stored.mapped().bytes.data(), factors);
  std::string list;
  for (const float factor : factors) {
    list += formatted("{}{}", list.empty() ? "" : ", ", std::isfinite(factor) ? factor * multiple : 0);
  }
  return "[" + list + "]";
}

std::string Settings::read_yarn() {
  for (const std::string_view name : {"rope.scaling.yarn_log_multiplier", "rope.scaling.yarn_ext_factor"}) {
    refuse_unless_absent(name, "which lanefold does not apply to this architecture");
  }
  std::string members = formatted(
      R"("rope_type": "yarn", "factor": {}, "beta_fast": {}, "beta_slow": {}, "truncate": {})",
      metadata().positive(key("rope.scaling.factor")), metadata().positive(key("rope.scaling.yarn_beta_fast"), 32),
      metadata().positive(key("rope.scaling.yarn_beta_slow"), 1),
      metadata().flag(key("rope.scaling.yarn_truncate"), true));
  const double gain = metadata().positive(key("rope.scaling.yarn_attn_factor"), 0);
  return gain > 0 ? formatted(R"({}, "attention_factor": {})", members, gain) : members;
}

void Settings::read_rope() {
  set("rope_theta", metadata().positive(key("rope.freq_base"), 10000));
  // The quarter keeps the family's product from falling just short of the count.
  const int turned = metadata().integer(key("rope.dimension_count"), 1, head_size_, head_size_);
  if (turned < head_size_) set("partial_rotary_factor", (turned + 0.25) / head_size_);
  if (const std::string original = key("rope.scaling.original_context_length"); metadata().has(original)) {
    set("original_max_position_embeddings", metadata().size(original));
  }

  const std::string_view scaling = metadata().choice(key("rope.scaling.type"), kRopeScalings, "linear").name;
  const double gain = metadata().positive(key("rope.scaling.attn_factor"), 1);
  if (scaling == "longrope" || gguf_.tensors.contains("rope_factors_long.weight")) {
    set("rope_scaling",
        formatted(R"({{"rope_type": "longrope", "attention_factor": {}, "long_factor": {}, "short_factor": {}}})", gain,
                  take_factors("rope_factors_long.weight"), take_factors("rope_factors_short.weight")));
    return;
  }
  if (gain != 1) refuse_unless_absent("rope.scaling.attn_factor", "but lanefold applies that only to longrope");
  if (scaling == "yarn") return set("rope_scaling", "{" + read_yarn() + "}");

  constexpr double kMostFactor = 1e9;
  const double older_factor = metadata().number(key("rope.scale_linear"), 0, kMostFactor, 0);
  const double stated = metadata().number(key("rope.scaling.factor"), 0, kMostFactor, older_factor);
  const double factor = scaling == "none" || stated == 0 ? 1 : stated;
  set("rope_scaling",
      gguf_.tensors.contains("rope_freqs.weight")
          ? formatted(R"({{"rope_type": "per_pair", "factors": {}}})", take_factors("rope_freqs.weight", factor))
          : formatted(R"({{"rope_type": "linear", "factor": {}}})", factor));
}

void Settings::read_llama() {
  read_decoder();
  if (metadata().size(key("rope.dimension_count"), head_size_) != head_size_) {
    refuse_unless_absent("rope.dimension_count", formatted("but this architecture turns all {} of a head", head_size_));
  }
}

void Settings::read_phi3() {
  read_decoder();
  const int window = metadata().integer(key("attention.sliding_window"), 0, kMaxConfigSize, 0);
  if (window > 0) set("sliding_window", window);
}

void Settings::read_gemma3() {
  read_decoder();
  // The file does not say how scores are scaled. Only the 27B, with its 62 layers, goes by another size than a head's.
  set("query_pre_attn_scalar", layers_ == 62 ? std::max(width_ / heads_, 1) : head_size_);
  set("rope_local_base_freq", metadata().positive(key("rope.freq_base_swa"), 10000));
  const double soft_cap = metadata().number(key("final_logit_softcapping"), 0, kMaxConfigSize, 0);
  if (soft_cap > 0) set("final_logit_softcapping", soft_cap);

  const int window = metadata().integer(key("attention.sliding_window"), 0, kMaxConfigSize, 0);
  if (window == 0) return set("sliding_window_pattern", 1);
  set("sliding_window", window);
  const std::string pattern = key("attention.sliding_window_pattern");
  if (!gguf_.lists.contains(pattern)) return set("sliding_window_pattern", metadata().size(pattern, 6));
  std::string types;
  for (const double slides : gguf_.numbers(pattern)) {
    types += formatted(R"({}"{}_attention")", types.empty() ? "" : ", ", slides != 0 ? "sliding" : "full");
  }
  set("layer_types", "[" + types + "]");
}

void Settings::read_bitnet() {
  read_decoder();
  set("hidden_act", formatted(R"("{}")", metadata().choice(key("hidden_activation"), kActivations, "relu2").name));
}

void Settings::read_gpt2() {
  set("n_layer", metadata().size(key("block_count")));
  set("n_embd", metadata().size(key("embedding_length")));
  set("n_head", metadata().size(key("attention.head_count")));
  set("n_inner", metadata().size(key("feed_forward_length")));
  set("n_positions", metadata().size(key("context_length")));
  set("layer_norm_epsilon", metadata().positive(key("attention.layer_norm_epsilon")));
  read_tables();
}

Result<Config> Settings::finish(std::string_view model_type) {
  TRY(metadata().status());
  return Config::parse(formatted(R"({{{}"model_type": "{}"}})", members_, model_type), gguf_.name);
}

}  // namespace lanefold
