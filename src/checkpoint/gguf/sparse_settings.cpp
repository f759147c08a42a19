// The settings of the architectures that have experts or recurrent layers.

#include <algorithm>
#include <cmath>

#include "checkpoint/gguf/settings.h"

namespace lanefold {

void Settings::read_experts() {
  set("num_local_experts", size("expert_count"));
  set("num_experts_per_tok", size("expert_used_count"));
  set("moe_intermediate_size", metadata().size(key("expert_feed_forward_length"), std::ranges::max(mlp_widths_)));
}

void Settings::read_sigmoid_routing() {
  constexpr int kSigmoid = 2;
  if (count("expert_gating_func") != 0 && count("expert_gating_func") != kSigmoid) {
    refuse_unless_absent("expert_gating_func", "but this architecture scores its experts with a sigmoid, which is 2");
  }
  read_experts();
  set("n_group", std::max(count("expert_group_count"), 1));
  set("topk_group", std::max(count("expert_group_used_count"), 1));
  set("norm_topk_prob", metadata().flag(key("expert_weights_norm")));
  set("routed_scaling_factor", metadata().positive(key("expert_weights_scale"), 1));
}

void Settings::read_mamba(const SsmKeys& keys) {
  const int heads = size("ssm.time_step_rank");
  set(keys.heads, heads);
  set(keys.head_size, std::max(size("ssm.inner_size") / heads, 1));
  set(keys.state_size, size("ssm.state_size"));
  set(keys.groups, size("ssm.group_count"));
  set(keys.taps, size("ssm.conv_kernel"));
  if (!keys.convolution_bias.empty()) set(keys.convolution_bias, has_in_a_layer("ssm_conv1d.bias"));
}

void Settings::read_qwen3_moe() {
  read_layers();
  read_experts();
  set("norm_topk_prob", true);
}

void Settings::read_gpt_oss() {
  read_layers();
  read_experts();
  set("sliding_window", size("attention.sliding_window"));
  if (gguf_.lists.contains(key("attention.sliding_window_pattern"))) read_sliding_layers();
}

void Settings::read_glm4_moe() {
  read_layers();
  read_sigmoid_routing();
  set("n_shared_experts", count("expert_shared_count"));
  set("first_k_dense_replace", count("leading_dense_block_count"));
  set("use_qk_norm", has_in_a_layer("attn_q_norm.weight"));
}

void Settings::read_gemma4() {
  read_layers();
  const std::vector<int> slides = read_sliding_layers();
  const int local_head_size = size("attention.key_length_swa");
  std::string own_sizes;
  for (int layer = 0; layer < layers_; ++layer) {
    own_sizes += formatted(R"({}"{}": {{"head_dim": {}, "num_key_value_heads": {}}})", layer > 0 ? ", " : "", layer,
                           slides[layer] != 0 ? local_head_size : head_size_, kv_heads_[layer]);
  }
  set("per_layer_config", "{" + own_sizes + "}");
  set("rope_parameters", formatted(R"({{"sliding_attention": {{"rope_theta": {}}}}})",
                                   metadata().positive(key("rope.freq_base_swa"), 10000)));
  if (metadata().size(key("rope.dimension_count_swa"), local_head_size) != local_head_size) {
    refuse_unless_absent("rope.dimension_count_swa", "but this architecture turns all of a head");
  }
  set("sliding_window", size("attention.sliding_window"));
  set("intermediate_size", mlp_widths_.front());
  set("use_double_wide_mlp", mlp_widths_.back() != mlp_widths_.front());
  set("num_kv_shared_layers", count("attention.shared_kv_layers"));
  set("hidden_size_per_layer_input", count("embedding_length_per_layer_input"));
  set("vocab_size_per_layer_input", vocabulary());
  const auto first_full = std::ranges::find(slides, 0) - slides.begin();
  set("attention_k_eq_v", !gguf_.tensors.contains(formatted("blk.{}.attn_v.weight", first_full)));
  read_soft_cap();
  if (count("expert_count") == 0) return;
  read_experts();
  set("enable_moe_block", true);
  set("top_k_experts", size("expert_used_count"));
}

void Settings::read_mamba2() {
  read_depth();
  set("hidden_size", size("embedding_length"));
  set("max_position_embeddings", size("context_length"));
  set("layer_norm_epsilon", epsilon());
  read_mamba({"num_heads", "head_dim", "state_size", "n_groups", "conv_kernel", "use_conv_bias"});
  set("use_bias", has_in_a_layer("ssm_in.bias"));
  read_tables();
}

void Settings::read_granite() {
  read_layers();
  set_layer_types("layer_types", [&](int layer) { return kv_heads_[layer] == 0 ? "mamba" : "attention"; });
  if (std::ranges::count(kv_heads_, 0) > 0) {
    read_mamba({"mamba_n_heads", "mamba_d_head", "mamba_d_state", "mamba_n_groups", "mamba_d_conv", "mamba_conv_bias"});
    set("mamba_proj_bias", has_in_a_layer("ssm_in.bias"));
  }
  turns_neighbours_ = metadata().flag(key("rope.scaling.finetuned"), true);  // which llama.cpp takes to mean a rope
  if (turns_neighbours_) set("position_embedding_type", R"("rope")");
  set("attention_multiplier", metadata().positive(key("attention.scale"), 1 / std::sqrt(head_size_)));
  set("embedding_multiplier", metadata().positive(key("embedding_scale"), 1));
  set("residual_multiplier", metadata().positive(key("residual_scale"), 1));
  set("logits_scaling", metadata().positive(key("logit_scale"), 1));

  const int shared_width = count("expert_shared_feed_forward_length");
  const bool sparse = count("expert_count") > 0;
  set("shared_intermediate_size", sparse || shared_width > 0 ? shared_width : mlp_widths_.front());
  sparse ? read_experts() : set("num_local_experts", 0);
}

void Settings::read_nemotron_h() {
  read_sizes();
  set_layer_types("layers_block_type", [&](int layer) {
    if (kv_heads_[layer] > 0) return "attention";
    if (mlp_widths_[layer] == 0) return "mamba";
    return count("expert_count") > 0 ? "moe" : "mlp";
  });
  read_mamba({"mamba_num_heads", "mamba_head_dim", "ssm_state_size", "n_groups", "conv_kernel", "use_conv_bias"});
  set("use_bias", has_in_a_layer("ssm_in.bias"));
  set("layer_norm_epsilon", epsilon());
  if (count("expert_count") == 0) return;
  read_sigmoid_routing();
  set("moe_shared_expert_intermediate_size", size("expert_shared_feed_forward_length"));
  if (count("moe_latent_size") > 0) set("moe_latent_size", size("moe_latent_size"));
}

void Settings::read_qwen3_5() {
  read_layers();
  read_mamba({"linear_num_value_heads", "linear_value_head_dim", "linear_key_head_dim", "linear_num_key_heads",
              "linear_conv_kernel_dim"});
  set("full_attention_interval", metadata().size(key("full_attention_interval"), 4));
  if (metadata().has(key("attention.recurrent_layers"))) {
    const std::vector<int> recurs = by_layer("attention.recurrent_layers");
    set_layer_types("layer_types",
                    [&](int layer) { return recurs[layer] != 0 ? "linear_attention" : "full_attention"; });
  }
}

void Settings::read_qwen3_5_moe() {
  read_qwen3_5();
  read_experts();
  set("shared_expert_intermediate_size", size("expert_shared_feed_forward_length"));
}

}  // namespace lanefold
