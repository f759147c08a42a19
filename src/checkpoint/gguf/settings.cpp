#include "checkpoint/gguf/settings.h"

#include <algorithm>
#include <cmath>

namespace lanefold {
namespace {

constexpr Word kRopeScalings[] = {{"none"}, {"linear"}, {"yarn"}, {"longrope"}};
constexpr Word kActivations[] = {{"relu2"}, {"silu"}, {"swish"}, {"relu"}, {"gelu"}, {"gelu_pytorch_tanh"}};

constexpr size_t kMaxRopePairs = 4096;
constexpr int kMaxGgufLayers = 1024;

}  // namespace

void Settings::refuse_unless_absent(std::string_view name, std::string_view complaint) {
  if (metadata().has(key(name))) metadata().refuse(key(name), complaint, ErrorKind::unsupported);
}

std::vector<int> Settings::by_layer(std::string_view name, std::optional<int> fallback) const {
  if (!gguf_.lists.contains(key(name))) {
    return std::vector(layers_, metadata().integer(key(name), 0, kMaxConfigSize, fallback));
  }
  const std::vector<double> listed = gguf_.numbers(key(name));
  const auto is_count = [](double item) { return item >= 0 && item <= kMaxConfigSize && item == std::floor(item); };
  if (std::ssize(listed) == layers_ + layers_ahead_ && std::ranges::all_of(listed, is_count)) {
    return {listed.begin(), listed.begin() + layers_};
  }
  metadata().refuse(key(name), formatted("but must hold a count for each of {} layers", layers_ + layers_ahead_));
  return std::vector(layers_, 1);
}

bool Settings::has_in_a_layer(std::string_view tensor) const {
  const std::string end = formatted(".{}", tensor);
  return std::ranges::any_of(gguf_.tensors, [&](const auto& entry) { return entry.first.ends_with(end); });
}

uint64_t Settings::vocabulary() const {
  const auto table = gguf_.tensors.find("token_embd.weight");
  return table == gguf_.tensors.end() ? 1 : table->second.shape.front();
}

/// Some Nemotron files give it only under a layer norm's key.
double Settings::epsilon() const {
  const std::string usual = key("attention.layer_norm_rms_epsilon");
  const std::string other = key("attention.layer_norm_epsilon");
  return metadata().positive(!metadata().has(usual) && metadata().has(other) ? other : usual);
}

void Settings::set_layer_types(std::string_view name, const std::function<const char*(int layer)>& type_of) {
  std::string types;
  for (int layer = 0; layer < layers_; ++layer) types += formatted(R"({}"{}")", layer > 0 ? ", " : "", type_of(layer));
  set(name, "[" + types + "]");
}

void Settings::read_tables() {
  set("vocab_size", vocabulary());
  set("tie_word_embeddings", !gguf_.tensors.contains("output.weight"));
}

void Settings::read_depth() {
  const int all = metadata().integer(key("block_count"), 1, kMaxGgufLayers);
  layers_ahead_ = metadata().integer(key("nextn_predict_layers"), 0, all - 1, 0);
  layers_ = all - layers_ahead_;
  set("num_hidden_layers", layers_);
}

void Settings::read_sizes() {
  if (!metadata().flag(key("attention.causal"), true)) {
    refuse_unless_absent("attention.causal", "but lanefold runs only causal models");
  }
  read_depth();
  width_ = size("embedding_length");
  heads_ = size("attention.head_count");
  head_size_ = metadata().size(key("attention.key_length"), std::max(width_ / heads_, 1));
  kv_heads_ = by_layer("attention.head_count_kv", heads_);
  mlp_widths_ = by_layer("feed_forward_length", count("expert_count") > 0 ? std::optional(1) : std::nullopt);
  set("hidden_size", width_);
  set("num_attention_heads", heads_);
  set("head_dim", head_size_);
  set("num_key_value_heads", std::max(std::ranges::max(kv_heads_), 1));
  set("intermediate_size", std::max(std::ranges::max(mlp_widths_), 1));
  set("max_position_embeddings", size("context_length"));
  set("rms_norm_eps", epsilon());
  set("attention_bias", has_in_a_layer("attn_q.bias"));
  set("mlp_bias", has_in_a_layer("ffn_up.bias") || has_in_a_layer("ffn_up_shexp.bias"));
  read_tables();
}

void Settings::read_layers() {
  read_sizes();
  read_rope();
}

void Settings::read_decoder() {
  if (count("expert_count") > 0) {
    refuse_unless_absent("expert_count", "but lanefold runs only the dense models of this architecture");
  }
  read_layers();
}

void Settings::read_soft_cap() {
  const double soft_cap = metadata().number(key("final_logit_softcapping"), 0, kMaxConfigSize, 0);
  if (soft_cap > 0) set("final_logit_softcapping", soft_cap);
}

std::vector<int> Settings::read_sliding_layers() {
  std::vector<int> slides = by_layer("attention.sliding_window_pattern");
  set_layer_types("layer_types",
                  [&](int layer) { return slides[layer] != 0 ? "sliding_attention" : "full_attention"; });
  return slides;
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
      metadata().flag(key("rope.scaling.yarn_truncate"), model_type_ != "gpt_oss"));  // older files do not say
  const double gain = metadata().positive(key("rope.scaling.yarn_attn_factor"), 0);
  return gain > 0 ? formatted(R"({}, "attention_factor": {})", members, gain) : members;
}

void Settings::read_rope() {
  set("rope_theta", metadata().positive(key("rope.freq_base"), 10000));
  // The quarter keeps the family's product from falling just short of the count.
  const int turned = metadata().integer(key("rope.dimension_count"), 1, head_size_, head_size_);
  set("partial_rotary_factor", std::min((turned + 0.25) / head_size_, 1.0));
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
  read_layers();
  turns_neighbours_ = true;
  if (count("expert_count") > 0) {
    model_type_ = "mixtral";
    read_experts();
  }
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
  read_soft_cap();

  const int window = metadata().integer(key("attention.sliding_window"), 0, kMaxConfigSize, 0);
  if (window == 0) return set("sliding_window_pattern", 1);
  set("sliding_window", window);
  const std::string pattern = key("attention.sliding_window_pattern");
  if (!gguf_.lists.contains(pattern)) return set("sliding_window_pattern", metadata().size(pattern, 6));
  read_sliding_layers();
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

Result<Config> Settings::finish() {
  TRY(metadata().status());
  return Config::parse(formatted(R"({{{}"model_type": "{}"}})", members_, model_type_), gguf_.name);
}

}  // namespace lanefold
