#include "checkpoint/layouts.h"

#include <algorithm>

#include "checkpoint/renaming.h"

namespace lanefold {
namespace {

/// What may follow `_proj` in the name of a bank's tensor.
constexpr Renaming kBankMembers[] = {
    {"", "weight"}, {"_bias", "bias"}, {"_blocks", "weight"}, {"_scales", "scales"}, {"_scale_inv", "weight_scale_inv"},
};

constexpr Renaming kCommonModules[] = {
    {"switch_mlp", "experts"},
    {"experts.switch_glu", "experts"},
    // A multimodal model's text part, as transformers and as mlx-lm keep it.
    {"model.language_model", "model"},
    {"language_model.model", "model"},
    {"language_model.lm_head", "lm_head"},
};
constexpr Renaming kMixtralModules[] = {
    {"block_sparse_moe", "mlp"}, {"w1", "gate_proj"}, {"w2", "down_proj"}, {"w3", "up_proj"}};
constexpr Renaming kGptOssModules[] = {{"mlp.gate", "mlp.router"}};
constexpr Renaming kGemma4Modules[] = {{"mlp.gate", "router.proj"}, {"mlp.experts", "experts"}};
constexpr Renaming kQwen35Modules[] = {{"mixer", "linear_attn"}, {"shared_experts", "shared_expert"}};
constexpr Renaming kGraniteModules[] = {
    {"mixer", "mamba"},
    {"block_sparse_moe.input_linear", "block_sparse_moe.experts.gate_up_proj"},
    {"block_sparse_moe.output_linear", "block_sparse_moe.experts.down_proj"},
    {"input_linear", "gate_up_proj"},
    {"output_linear", "down_proj"},
    {"router.layer", "router"},
    {"mlp.gate", "block_sparse_moe.router"},
    {"mlp.experts", "block_sparse_moe.experts"},
    {"mlp.shared_experts", "shared_mlp"},
    {"mlp", "shared_mlp"},
};
/// For the models in which a layer is one norm and one mixer.
constexpr Renaming kBackboneModules[] = {
    {"model.embed_tokens", "backbone.embeddings"},
    {"embedding", "embeddings"},
    {"model.norm", "backbone.norm_f"},
    {"model", "backbone"},
    {"input_layernorm", "norm"},
    {"self_attn", "mixer"},
    {"mlp", "mixer"},
    {"fc1", "up_proj"},
    {"fc2", "down_proj"},
};

struct FamilyLayout {
  std::string_view model_type;  // or its start
  Renamings modules;
};

constexpr FamilyLayout kFamilyLayouts[] = {
    {"gemma4", kGemma4Modules},
    {"glm4_moe"},
    {"gpt_oss", kGptOssModules},
    {"granitemoe", kGraniteModules},
    {"mamba2", kBackboneModules},
    {"mixtral", kMixtralModules},
    {"nemotron_h", kBackboneModules},
    {"qwen3_5", kQwen35Modules},
    {"qwen3_moe"},
};

std::string as_module_member(const std::string& name) {
  constexpr std::string_view kEnd = "_proj";
  const size_t end = name.rfind(kEnd);
  if (end == std::string::npos || name.find(".experts.") == std::string::npos) return name;
  const std::string_view module = std::string_view(name).substr(0, end + kEnd.size());
  const auto* member = std::ranges::find(kBankMembers, std::string_view(name).substr(module.size()), &Renaming::from);
  return member == std::end(kBankMembers) ? name : formatted("{}.{}", module, member->to);
}

/// transformers has [channels, 1, taps], mlx-lm [channels, taps, 1] and GGUF [channels, taps].
void unify_convolution(Tensor& tensor, StoredWeights& weights) {
  std::vector<uint64_t>& shape = tensor.shape;
  const bool from_mlx = shape.size() == 3 && shape[2] == 1 && shape[1] > 1;
  if (from_mlx) weights.norms_hold_offsets = true;  // nothing else in its files tells of that
  if (from_mlx || shape.size() == 2) shape = {shape[0], 1, shape[1]};
}

/// OpenAI's banks have each gate's row beside its up's, and are stored [experts, inputs, outputs] unless quantised.
void unify_openai_bank(Tensor& tensor) {
  std::vector<uint64_t>& shape = tensor.shape;
  if (tensor.stored_name.ends_with("_proj") && shape.size() == 3 && tensor.type) {
    tensor.transposed = true;
    std::swap(shape[1], shape[2]);
  }
  if (tensor.stored_name.find(".gate_up_proj") != std::string::npos && shape.size() >= 2) {
    tensor.paired_head_size = static_cast<int>(shape[1]);
  }
}

}  // namespace

Status make_banks_modules(StoredWeights& weights) { return rename_tensors(weights, as_module_member); }

Status unify_layout(std::string_view model_type, StoredWeights& weights) {
  const auto* layout = std::ranges::find_if(
      kFamilyLayouts, [&](const FamilyLayout& known) { return model_type.starts_with(known.model_type); });
  if (layout == std::end(kFamilyLayouts)) return {};
  TRY(rename_tensors(weights, [&](const std::string& name) { return renamed(name, layout->modules, kCommonModules); }));
  for (auto& [name, tensor] : weights.tensors) {
    if (name.ends_with(".conv1d.weight")) unify_convolution(tensor, weights);
    if (model_type == "gpt_oss") unify_openai_bank(tensor);
  }
  return {};
}

}  // namespace lanefold
