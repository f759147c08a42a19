#include "models/registry.h"

#include "checkpoint/config.h"

namespace lanefold {

RecordFamily record_bitnet, record_gemma3, record_gemma3_text, record_gpt2, record_llama, record_mistral, record_phi3,
    record_qwen2, record_qwen3;

constexpr Family kFamilies[] = {
    {"bitnet", "BitNet b1.58 2B-4T", record_bitnet},
    {"gemma3", "Gemma 3 4B, 12B and 27B, without their vision tower", record_gemma3, /*overflows_f16=*/true},
    {"gemma3_text", "Gemma 3 270M and 1B", record_gemma3_text, /*overflows_f16=*/true},
    {"gpt2", "GPT-2, DistilGPT2", record_gpt2},
    {"llama", "Llama 2, Llama 3 to 3.3, SmolLM2, TinyLlama", record_llama},
    {"mistral", "Mistral 7B, Mistral NeMo", record_mistral},
    {"phi3", "Phi-3, Phi-3.5-mini, Phi-4, Phi-4-mini", record_phi3},
    {"qwen2", "Qwen2, Qwen2.5", record_qwen2},
    {"qwen3", "Qwen3, the dense models", record_qwen3},
};

std::span<const Family> families() { return kFamilies; }

Result<const Family*> find_family(const Config& config) {
  const Family& family = config.choice("model_type", kFamilies);
  TRY(config.status());
  return &family;
}

}  // namespace lanefold
