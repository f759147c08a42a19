#include "checkpoint/gguf/translation.h"

#include <charconv>

#include "checkpoint/gguf/settings.h"
#include "checkpoint/known_formats.h"
#include "checkpoint/layouts.h"
#include "checkpoint/renaming.h"

namespace lanefold {
namespace {

/// Modules outside the layers, the layers themselves as `blk`, and what is inside one. unify_layout() goes on from
/// these names to a family's own.
constexpr Renaming kDecoderNames[] = {
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"blk", "model.layers"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_sub_norm", "self_attn.attn_sub_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_sub_norm", "mlp.ffn_sub_norm"},
    {"ffn_down", "mlp.down_proj"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"attn_sinks.weight", "self_attn.sinks"},
    {"ffn_gate_inp", "mlp.gate"},
    {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
    {"ffn_gate_exps", "mlp.experts.gate_proj"},
    {"ffn_up_exps", "mlp.experts.up_proj"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"ffn_latent_down", "mlp.fc1_latent_proj"},
    {"ffn_latent_up", "mlp.fc2_latent_proj"},
    {"ssm_in", "mixer.in_proj"},
    {"ssm_conv1d", "mixer.conv1d"},
    {"ssm_dt.bias", "mixer.dt_bias"},
    {"ssm_a", "mixer.A_log"},
    {"ssm_d", "mixer.D"},
    {"ssm_norm", "mixer.norm"},
    {"ssm_out", "mixer.out_proj"},
};
constexpr Renaming kPhi3Names[] = {{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}};
constexpr Renaming kGemmaNames[] = {
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
    {"ffn_gate_inp.scale", "router.scale"},
    {"ffn_down_exps.scale", "router.per_expert_scale"},
    {"layer_output_scale.weight", "layer_scalar"},
    {"per_layer_token_embd", "model.embed_tokens_per_layer"},
    {"per_layer_model_proj", "model.per_layer_model_projection"},
    {"per_layer_proj_norm", "model.per_layer_projection_norm"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
    {"post_norm", "post_per_layer_input_norm"},
};
constexpr Renaming kDeltaNetNames[] = {
    {"attn_qkv", "mixer.in_proj_qkv"}, {"attn_gate", "mixer.in_proj_z"}, {"attn_qkv_gate", "mixer.in_proj_qkv_z"},
    {"ssm_beta", "mixer.in_proj_b"},   {"ssm_alpha", "mixer.in_proj_a"}, {"ssm_beta_alpha", "mixer.in_proj_b_a"},
};
/// These are mlx-lm's, which also has the matrices upright.
constexpr Renaming kGpt2Names[] = {
    {"token_embd", "model.wte"}, {"position_embd", "model.wpe"}, {"output_norm", "model.ln_f"},  {"blk", "model.h"},
    {"attn_norm", "ln_1"},       {"attn_qkv", "attn.c_attn"},    {"attn_output", "attn.c_proj"}, {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc"},      {"ffn_down", "mlp.c_proj"},
};

/// The layer that predicts ahead gets the names that it has in Qwen's checkpoints.
constexpr Renaming kPredictionNames[] = {
    {"mtp.layers.0.nextn.eh_proj", "mtp.fc"},
    {"mtp.layers.0.nextn.enorm", "mtp.pre_fc_norm_embedding"},
    {"mtp.layers.0.nextn.hnorm", "mtp.pre_fc_norm_hidden"},
    {"mtp.layers.0.nextn.shared_head_norm", "mtp.norm"},
};

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  void (Settings::*read)();
  Renamings own_names;  // which go before kDecoderNames
};

constexpr Architecture kArchitectures[] = {
    {"bitnet", "bitnet", &Settings::read_bitnet},
    {"bitnet-25", "bitnet", &Settings::read_bitnet},
    {"bitnet-b1.58", "bitnet", &Settings::read_bitnet},
    {"gemma3", "gemma3_text", &Settings::read_gemma3, kGemmaNames},
    {"gemma4", "gemma4_text", &Settings::read_gemma4, kGemmaNames},
    {"glm4moe", "glm4_moe", &Settings::read_glm4_moe},
    {"gpt-oss", "gpt_oss", &Settings::read_gpt_oss},
    {"gpt2", "gpt2", &Settings::read_gpt2, kGpt2Names},
    {"granite", "granitemoehybrid", &Settings::read_granite},
    {"granitehybrid", "granitemoehybrid", &Settings::read_granite},
    {"granitemoe", "granitemoehybrid", &Settings::read_granite},
    {"llama", "llama", &Settings::read_llama},  // Mixtral too, and Mistral, whose window the file does not state
    {"mamba2", "mamba2", &Settings::read_mamba2},
    {"nemotron_h", "nemotron_h", &Settings::read_nemotron_h},
    {"nemotron_h_moe", "nemotron_h", &Settings::read_nemotron_h},
    {"phi3", "phi3", &Settings::read_phi3, kPhi3Names},
    {"qwen2", "qwen2", &Settings::read_decoder},
    {"qwen3", "qwen3", &Settings::read_decoder},
    {"qwen35", "qwen3_5_text", &Settings::read_qwen3_5, kDeltaNetNames},
    {"qwen35moe", "qwen3_5_moe_text", &Settings::read_qwen3_5_moe, kDeltaNetNames},
    {"qwen3moe", "qwen3_moe", &Settings::read_qwen3_moe},
};

/// A name that starts with an unknown word gets a dot before it, so that no family asks for it.
std::string our_name(const std::string& name, const Architecture& architecture, const Settings& settings) {
  constexpr std::string_view kLayers = "blk.";
  int layer = -1;
  if (name.starts_with(kLayers)) std::from_chars(name.data() + kLayers.size(), name.data() + name.size(), layer);
  if (settings.predicts_ahead(layer)) {
    const std::string module = name.substr(std::min(name.find('.', kLayers.size()), name.size()));
    const std::string ours = renamed(module, architecture.own_names, kDecoderNames);
    return renamed(formatted("mtp.layers.{}{}", layer - settings.layers(), ours), kPredictionNames);
  }
  const std::string ours = renamed(name, architecture.own_names, kDecoderNames);
  return ours.starts_with(name.substr(0, name.find('.')) + ".") ? "." + ours : ours;
}

bool holds_pairs(std::string_view name, const Tensor& tensor, int head_size) {
  const bool is_turned =
      name.find(".attn_q.") != std::string_view::npos || name.find(".attn_k.") != std::string_view::npos;
  return is_turned && head_size > 0 && head_size % 2 == 0 && tensor.shape.front() % head_size == 0;
}

/// llama.cpp shapes these for its own ops.
void restore_shape(std::string_view name, Tensor& tensor) {
  std::vector<uint64_t>& shape = tensor.shape;
  const bool is_vector = name.ends_with(".ssm_a") || name.ends_with(".ssm_d") || name.ends_with(".ssm_norm.weight");
  if (is_vector && tensor.type && shape.size() == 2) shape = {shape[0] * shape[1]};
  if (name.ends_with(".ffn_gate_inp_shexp.weight") && shape.size() == 1) shape = {1, shape[0]};
}

/// I2_S is bitnet.cpp's format, and only BitNet's linears are stored in it.
bool is_bit_linear(std::string_view name, const Tensor& tensor, const Architecture& architecture) {
  if (!name.starts_with("blk.") || tensor.shape.size() != 2) return false;
  return architecture.model_type == "bitnet" || (tensor.format && is_bitnet(tensor.format->scheme));
}

}  // namespace

Result<Translation> translate_gguf(Gguf gguf) {
  const Architecture& architecture = gguf.metadata.choice("general.architecture", kArchitectures);
  TRY(gguf.metadata.status());
  if (gguf.tensors.empty()) {
    return fail(ErrorKind::bad_input, "{} holds no tensors, so it is at most a vocabulary; give a whole model",
                gguf.name);
  }
  // Such a file needs its activations turned too, and nothing in its tensors shows that.
  if (constexpr std::string_view kTurned = "prism.hadamard.version"; gguf.metadata.has(kTurned)) {
    gguf.metadata.refuse(kTurned, "but lanefold does not run weights in a Hadamard basis", ErrorKind::unsupported);
  }
  Settings settings(gguf, architecture.name, architecture.model_type);
  (settings.*architecture.read)();
  Translation result{TRY(settings.finish()),
                     {.name = gguf.name,
                      .tensors = std::move(gguf.tensors),
                      .norms_hold_offsets = true,
                      .holds_decay_rates = true,
                      .tiles_value_heads = true,
                      .remedy = "download or convert it again"}};
  for (auto& [name, tensor] : result.weights.tensors) {
    tensor.quantizes_input = is_bit_linear(name, tensor, architecture);
    if (holds_pairs(name, tensor, settings.paired_head_size())) tensor.paired_head_size = settings.paired_head_size();
    restore_shape(name, tensor);
  }
  TRY(rename_tensors(result.weights, [&](const std::string& name) { return our_name(name, architecture, settings); }));
  TRY(unify_layout(settings.model_type(), result.weights));
  return result;
}

}  // namespace lanefold
