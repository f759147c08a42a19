#include "server/catalog/suggestions.h"

#include <array>

#include "server/catalog/verdict.h"

namespace lanefold::server {
namespace {

struct Candidate {
  std::string_view id;
  std::string_view description;
  std::string_view shape;
  std::string_view format;
};

constexpr auto kCandidates = std::to_array<Candidate>({
    {"HuggingFaceTB/SmolLM2-135M-Instruct", "Tiny and quick: for trying things out", "smollm2-135m", "bf16"},
    {"bartowski/Llama-3.2-1B-Instruct-GGUF:Q8_0", "A small chat model for any CPU", "llama-3.2-1b", "q8_0"},
    {"Qwen/Qwen3-4B-GGUF:Q4_K_M", "Reasons and calls tools, on a laptop", "qwen3-4b", "q4_k"},
    {"bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M", "An all-round assistant", "llama-3.1-8b", "q4_k"},
    {"Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M", "A mixture of experts: large, yet quick", "qwen3-30b-a3b", "q4_k"},
});

}  // namespace

std::vector<Suggestion> suggest_models(const Target& target, const Workload& workload) {
  std::vector<Suggestion> suggestions;
  for (const auto& [id, description, shape, format] : kCandidates) {
    const Result<Model> model = Model::from_shape(shape, format);
    const LoadVerdict verdict = model ? judge(*model, target, suited_to(*model, workload)) : LoadVerdict();
    if (verdict.runnable) suggestions.push_back({id, description, verdict.weights_bytes, verdict.loads()});
  }
  return suggestions;
}

}  // namespace lanefold::server
