#include "checkpoint/gguf/translation.h"

#include <algorithm>

#include "checkpoint/gguf/settings.h"
#include "checkpoint/known_formats.h"

namespace lanefold {
namespace {

struct Renaming {
  std::string_view gguf;
  std::string_view ours;
};

/// Modules outside the layers, the layers themselves as `blk`, and modules inside one. The first that matches is taken.
using Renamings = std::span<const Renaming>;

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
};
constexpr Renaming kPhi3Names[] = {{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}};
constexpr Renaming kGemma3Names[] = {
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
};
/// These are mlx-lm's, which also has the matrices upright.
constexpr Renaming kGpt2Names[] = {
    {"token_embd", "model.wte"}, {"position_embd", "model.wpe"}, {"output_norm", "model.ln_f"},  {"blk", "model.h"},
    {"attn_norm", "ln_1"},       {"attn_qkv", "attn.c_attn"},    {"attn_output", "attn.c_proj"}, {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc"},      {"ffn_down", "mlp.c_proj"},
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
    {"gemma3", "gemma3_text", &Settings::read_gemma3, kGemma3Names},
    {"gpt2", "gpt2", &Settings::read_gpt2, kGpt2Names},
    {"llama", "llama", &Settings::read_llama},  // Mistral too, whose window the file does not state
    {"phi3", "phi3", &Settings::read_phi3, kPhi3Names},
    {"qwen2", "qwen2", &Settings::read_decoder},
    {"qwen3", "qwen3", &Settings::read_decoder},
};

/// Renames each word between dots. A name that starts with an unknown word gets a dot before it, so that no family asks
/// for it.
std::string our_name(std::string_view name, const Architecture& architecture) {
  std::string ours;
  for (size_t start = 0; start <= name.size();) {
    const std::string_view word = name.substr(start, name.find('.', start) - start);
    const Renaming* known = nullptr;
    for (const Renamings names : {Renamings(kDecoderNames), architecture.own_names}) {
      if (const auto found = std::ranges::find(names, word, &Renaming::gguf); found != names.end()) known = &*found;
    }
    ours += formatted("{}{}", start == 0 && known != nullptr ? "" : ".", known != nullptr ? known->ours : word);
    start += word.size() + 1;
  }
  return ours;
}

/// llama.cpp's converter reorders these rows for its Llama, whose rope turns neighbours.
bool holds_pairs(std::string_view name, const Tensor& tensor, int head_size) {
  const bool is_turned =
      name.find(".attn_q.") != std::string_view::npos || name.find(".attn_k.") != std::string_view::npos;
  return is_turned && head_size % 2 == 0 && tensor.shape.front() % head_size == 0;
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
  Settings settings(gguf, architecture.name);
  (settings.*architecture.read)();
  Translation result{TRY(settings.finish(architecture.model_type)),
                     {.name = gguf.name, .norms_hold_offsets = true, .remedy = "download or convert it again"}};
  for (auto& [name, tensor] : gguf.tensors) {
    tensor.stored_name = name;
    tensor.quantizes_input = is_bit_linear(name, tensor, architecture);
    if (architecture.name == "llama" && holds_pairs(name, tensor, settings.head_size())) {
      tensor.paired_head_size = settings.head_size();
    }
    const auto [place, added] = result.weights.tensors.try_emplace(our_name(name, architecture), std::move(tensor));
    if (added) continue;
    return fail(ErrorKind::bad_input, "{} holds both {} and {}, which mean the same; convert it again", gguf.name,
                place->second.stored_name, name);
  }
  return result;
}

}  // namespace lanefold
