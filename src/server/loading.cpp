#include "server/loading.h"

#include <algorithm>

#include "base/log.h"
#include "engine/model_text.h"
#include "server/estimate.h"

namespace lanefold::server {
namespace {

Status add_text(const std::filesystem::path& path, const ModelSettings& settings, ServedModel& served) {
  if (!TRY(has_vocabulary(path))) {
    log_note(formatted("{} has no vocabulary, so it takes only token ids", served.name));
    return {};
  }
  served.tokenizer = TRY(load_tokenizer(path));
  std::optional<ChatTemplate> chat_template;
  if (settings.chat_template) {
    chat_template = TRY(ChatTemplate::from_source(*settings.chat_template, tokens_for_template(*served.tokenizer)));
  } else {
    chat_template = TRY(load_chat_template(path, *served.tokenizer));
  }
  if (chat_template) {
    served.style.emplace(*std::move(chat_template), settings.template_variables);
  } else {
    log_note(formatted("{} has no chat template, so it only completes texts", served.name));
  }
  return {};
}

/// In the order of their first use.
std::vector<BoundPort> ports_in(const Binding& binding) {
  std::vector<BoundPort> ports;
  for (const Schedule& schedule : binding.schedules) {
    const int most = schedule.bucket.rows;
    int fewest = 1;
    for (const Schedule& other : binding.schedules) {
      if (other.section == schedule.section && other.bucket.rows < most) fewest = other.bucket.rows + 1;
    }
    for (const Stage& stage : schedule.stages) {
      const auto is_it = [&](const BoundPort& each) {
        return each.op == stage.port->op && each.port == stage.port->name;
      };
      const auto known = std::ranges::find_if(ports, is_it);
      BoundPort& port =
          known != ports.end() ? *known : ports.emplace_back(BoundPort{stage.port->op, stage.port->name, fewest});
      port.fewest_rows = std::min(port.fewest_rows, fewest);
      port.most_rows = std::max(port.most_rows, most);
    }
  }
  return ports;
}

}  // namespace

Result<PlannedModel> plan_model(const Model& model, const std::optional<std::filesystem::path>& path, std::string name,
                                const ModelSettings& settings) {
  TRY(check_same_vocabulary(path, settings.workload.draft.model_path));
  Blueprint binding = TRY(bind_workload(model, settings.target, settings.workload));
  if (!fits(binding)) TRY(check_fits(TRY(estimate(model, settings.target, settings.workload))));
  ServedModel served{.name = std::move(name),
                     .family = std::string(model.family()),
                     .device = settings.target.device,
                     .limits = binding.limits,
                     .memory_bytes = binding.memory.total(),
                     .max_context = model.max_context(),
                     .drafter = drafter_of(binding),
                     .ports = ports_in(binding)};
  GenerationConfig config;
  if (path) {
    config = TRY(read_generation_config(*path));
    TRY(add_text(*path, settings, served));
  }
  if (served.style) add_end_of_turn(*served.tokenizer, config);
  served.defaults = settings.defaults(config);
  served.defaults.vocabulary = model.vocabulary();
  if (served.tokenizer) {
    served.grammars = std::make_shared<Grammars>(*served.tokenizer, served.style ? served.style->format : ReplyFormat(),
                                                 model.vocabulary(), config.eos_tokens);
  }
  return PlannedModel{std::move(served), std::move(binding)};
}

LoadedModel::LoadedModel(PlannedModel planned, int queue_limit)
    : model(std::move(planned.model)),
      engine([binding = std::make_shared<Blueprint>(
                  std::move(planned.binding))] { return Runner::load(std::move(*binding)); },
             model.limits.sequences, queue_limit) {}

}  // namespace lanefold::server
