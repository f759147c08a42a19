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

/// Loading takes what memory allows, and falls back on less. So this is quicker to bind, and loads just when that does.
Workload modest(Workload workload, const Target& target) {
  workload.pool_tokens = workload.pool_tokens.value_or(0);
  if (workload.draft.kind == DrafterKind::automatic) workload.draft.kind = DrafterKind::lookup;
  // Steps of every size are still bound. A whole table has attention for every context, but a thinned one may not.
  const int rows = limits_for(workload, target.table->kind, kDefaultContext).rows;
  if (target.disabled.names().empty()) workload.longest = round_up(divide_up(rows, workload.sequences), kPageTokens);
  return workload;
}

}  // namespace

Workload suited_to(const Model& model, Workload workload) {
  if (workload.context) workload.context = std::min(*workload.context, model.max_context());
  DraftChoice& draft = workload.draft;
  if (draft.kind == DrafterKind::mtp || draft.kind == DrafterKind::model) {
    draft = {.kind = DrafterKind::automatic, .depth = draft.depth, .cache_folder = draft.cache_folder};
  }
  return workload;
}

LoadVerdict judge(const Model& model, const Target& target, const Workload& workload) {
  LoadVerdict verdict{.family = std::string(model.family()), .max_context = model.max_context(), .complete = true};
  const Result<Blueprint> binding = bind_workload(model, target, modest(workload, target));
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

LoadVerdict judge(const std::filesystem::path& path, const Target& target, const Workload& workload) {
  const Result<Model> model = Model::open(path);
  if (!model) return {.complete = has_whole_weights(path), .reason = model.error().message};
  LoadVerdict verdict = judge(*model, target, suited_to(*model, workload));
  if (lacks_tokenizer(path)) {
    verdict.complete = verdict.runnable = false;
    verdict.reason = formatted("{} has no tokenizer.json; download it", path.string());
  }
  return verdict;
}

}  // namespace lanefold::server
