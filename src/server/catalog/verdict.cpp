#include "server/catalog/verdict.h"

#include <algorithm>
#include <map>

#include "base/sizes.h"
#include "checkpoint/folder.h"
#include "checkpoint/gguf/parts.h"

namespace lanefold::server {
namespace {

std::string commonest_format(const Program& program) {
  std::map<std::string_view, uint64_t> numbers;
  for (const Weight& weight : program.weights()) {
    for (const WeightPart& part : weight.parts) {
      const std::string_view format = part.format ? std::string_view(part.format->name) : name_of(part.type);
      numbers[format] += static_cast<uint64_t>(part.rows) * weight.columns * weight.experts();
    }
  }
  return std::string(std::ranges::max_element(numbers, {}, [](const auto& count) { return count.second; })->first);
}

/// Whether the files that hold weights are whole, whatever model they make.
bool has_whole_weights(const std::filesystem::path& path) {
  const Result<std::optional<std::filesystem::path>> gguf = find_gguf(path);
  if (!gguf || !*gguf) return read_model_config(path) && map_tensors(path);
  const Result<Gguf> file = map_gguf_parts(**gguf);
  return file || file.error().kind == ErrorKind::unsupported;
}

bool lacks_tokenizer(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) && !std::filesystem::exists(path / "tokenizer.json", ignored);
}

}  // namespace

Workload within_reach(Workload workload, const Model& model) {
  if (workload.context) workload.context = std::min(*workload.context, model.max_context());
  return workload;
}

Verdict judge(const Model& model, const Target& target, Workload workload) {
  Verdict verdict{.family = std::string(model.family()), .max_context = model.max_context(), .complete = true};
  // A model loads if its smallest plan does, so the search for a larger one is spared.
  workload.longest = kPageTokens;
  workload.pool_tokens = workload.pool_tokens.value_or(0);
  const Result<Binding> binding = bind_workload(model, target, workload);
  if (!binding) {
    if (const Result<Recording> recording = model.record(1)) verdict.format = commonest_format(recording->program);
    verdict.reason = binding.error().message;
    return verdict;
  }
  verdict.format = commonest_format(binding->program);
  verdict.weights_bytes = binding->memory.weights;
  verdict.runnable = true;
  verdict.fits = fits(*binding);
  if (fits(*binding)) return verdict;
  verdict.reason = formatted("it needs {} for a context of {} tokens, and {} has {} to give",
                             in_binary_units(binding->memory.total()), binding->limits.context, target.device.id,
                             in_binary_units(target.device.memory_limit_bytes));
  return verdict;
}

Verdict judge(const std::filesystem::path& path, const Target& target, const Workload& workload) {
  const Result<Model> model = Model::open(path);
  if (!model) return {.complete = has_whole_weights(path), .reason = model.error().message};
  Verdict verdict = judge(*model, target, within_reach(workload, *model));
  if (lacks_tokenizer(path)) {
    verdict.complete = verdict.runnable = false;
    verdict.reason = formatted("{} has no tokenizer.json; download it", path.string());
  }
  return verdict;
}

}  // namespace lanefold::server
