#include "models/registry.h"

#include "checkpoint/config.h"

namespace lanefold {

RecordFamily record_bitnet, record_gemma3, record_gemma3_text, record_gemma4, record_glm4_moe, record_gpt2,
    record_gpt_oss, record_granitemoe, record_granitemoehybrid, record_llama, record_mamba2, record_mistral,
    record_mixtral, record_nemotron_h, record_phi3, record_qwen2, record_qwen3, record_qwen3_5, record_qwen3_5_moe,
    record_qwen3_moe;

constexpr Family kFamilies[] = {
    {"bitnet", "BitNet b1.58 2B-4T", "squared ReLU; a norm before each block's last linear", record_bitnet},
    {"gemma3", "Gemma 3 4B, 12B and 27B, without their vision tower", "as gemma3_text", record_gemma3,
     /*overflows_f16=*/true},
    {"gemma3_text", "Gemma 3 270M and 1B", "norms on both sides of a block; windowed layers with their own rope",
     record_gemma3_text, /*overflows_f16=*/true},
    {"gemma4", "Gemma 4 E2B, E4B, 26B-A4B and 31B, without their towers", "as gemma4_text", record_gemma4,
     /*overflows_f16=*/true},
    {"gemma4_text", "Gemma 4's text model by itself",
     "as gemma3_text; wider global heads; inputs for each layer; shared caches; experts beside the MLP", record_gemma4,
     /*overflows_f16=*/true},
    {"glm4_moe", "GLM-4.5, GLM-4.5-Air, GLM-4.6", "experts with sigmoid scores, and a shared one; partial rotary",
     record_glm4_moe},
    {"gpt2", "GPT-2, DistilGPT2", "learnt positions; layer norms; no gate", record_gpt2},
    {"gpt_oss", "gpt-oss-20b, gpt-oss-120b", "experts with biases and a clamp; sinks; windows", record_gpt_oss},
    {"granitemoe", "Granite 3.0 and 3.1 with experts", "experts; multipliers", record_granitemoe},
    {"granitemoehybrid", "Granite 4.0", "Mamba-2 layers; experts and a shared MLP; multipliers",
     record_granitemoehybrid},
    {"llama", "Llama 2, Llama 3 to 3.3, SmolLM2, TinyLlama", "nothing", record_llama},
    {"mamba2", "Mamba-2 in transformers' layout, Codestral Mamba", "Mamba-2 layers alone", record_mamba2},
    {"mistral", "Mistral 7B, Mistral NeMo", "a window", record_mistral},
    {"mixtral", "Mixtral 8x7B and 8x22B", "experts", record_mixtral},
    {"nemotron_h", "Nemotron-H, Nemotron Nano 2, Nemotron 3",
     "a layer is Mamba-2, attention with no rope, an MLP with no gate, or experts", record_nemotron_h},
    {"phi3", "Phi-3, Phi-3.5-mini, Phi-4, Phi-4-mini", "merged projections; longrope; partial rotary", record_phi3},
    {"qwen2", "Qwen2, Qwen2.5", "biases on queries, keys and values; a window in the later layers", record_qwen2},
    {"qwen3", "Qwen3, the dense models", "a norm on each head's queries and keys", record_qwen3},
    {"qwen3_5", "Qwen3.5, the dense models, without their vision tower", "as qwen3_5_text", record_qwen3_5},
    {"qwen3_5_moe", "Qwen3.5 with experts, without its vision tower", "as qwen3_5_moe_text", record_qwen3_5_moe},
    {"qwen3_5_moe_text", "the text model of Qwen3.5 with experts, by itself",
     "as qwen3_5_text; experts and a gated shared one", record_qwen3_5_moe},
    {"qwen3_5_text", "the text model of a dense Qwen3.5, by itself", "gated delta nets; gated attention",
     record_qwen3_5},
    {"qwen3_moe", "Qwen3-30B-A3B, Qwen3-235B-A22B, Qwen3-Coder", "as qwen3; experts", record_qwen3_moe},
};

std::span<const Family> families() { return kFamilies; }

Result<const Family*> find_family(const Config& config) {
  const Family& family = config.choice("model_type", kFamilies);
  TRY(config.status());
  return &family;
}

}  // namespace lanefold
