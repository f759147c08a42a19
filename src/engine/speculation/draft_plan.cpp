#include "engine/speculation/draft_plan.h"

#include "engine/speculation/lookup_drafter.h"

namespace lanefold {

std::string DraftChoice::name() const {
  switch (kind) {
    case DrafterKind::off: return "off";
    case DrafterKind::automatic: return "auto";
    case DrafterKind::lookup: return "lookup";
    case DrafterKind::mtp: return "mtp";
    case DrafterKind::model: return model_name;
  }
  __builtin_unreachable();
}

Result<DraftPlan> plan_drafter(const DraftChoice& choice, const Model& model, HiddenValues hidden, Binding& target) {
  DraftPlan plan{choice};
  const bool is_head = choice.kind == DrafterKind::mtp;
  if (!is_head && !choice.model) return plan;
  if (is_head && !model.has_prediction_head()) {
    return fail(ErrorKind::unsupported,
                "this {} checkpoint has no multi-token prediction head that lanefold can run; use --draft lookup",
                model.family());
  }
  const Model& drafter = is_head ? model : *choice.model;
  // The models of one series pad their tables by a few hundred rows, each in its own way.
  if (std::abs(drafter.vocabulary() - model.vocabulary()) > model.vocabulary() / 100) {
    return fail(
        ErrorKind::bad_input,
        "the drafter has another vocabulary, of {} tokens where the model's has {}; choose a drafter of the same "
        "series, or --draft lookup",
        drafter.vocabulary(), model.vocabulary());
  }
  const int context = std::min({kDrafterContext, target.limits.context, drafter.max_context()});
  Recording recording = TRY(drafter.record(context, is_head ? Part::prediction_head : Part::model));
  const Limits limits = drafter_limits(target.limits, recording.program, context);
  Binding& network = plan.network.emplace(TRY(bind_program(std::move(recording.program), target.target, limits)));
  if (is_head) {
    plan.wiring = {hidden.output, recording.hidden};
    borrow_weights(network, target);
    target.memory.drafter = target.program[hidden.output].row_bytes() * kKeptHiddenRows * limits.sequences;
  }
  target.memory.drafter += network.memory.total();
  for (const std::vector<std::string>& notes : {recording.notes, network.notes}) {
    for (const std::string& note : notes) {
      if (std::ranges::count(target.notes, note) == 0) target.notes.push_back("in the drafter, " + note);
    }
  }
  return plan;
}

Result<std::unique_ptr<Speculator>> load_speculator(DraftPlan plan, const std::shared_ptr<Plan>& target) {
  const DraftChoice& choice = plan.choice;
  if (choice.kind == DrafterKind::off) return nullptr;
  const Binding& binding = target->binding();
  std::optional<HintFile> hints;
  if (!choice.depth && !choice.cache_folder.empty()) {
    hints.emplace(choice.cache_folder, fingerprint_of(binding.program),
                  plan.network ? fingerprint_of(plan.network->program) : choice.name(), binding.target.device);
  }
  std::unique_ptr<Drafter> drafter = std::make_unique<LookupDrafter>(binding.limits.sequences);
  if (plan.network) {
    std::unique_ptr<Plan> network = TRY(Plan::load(*std::move(plan.network), target.get()));
    drafter = std::make_unique<NetworkDrafter>(std::move(network), target, plan.wiring);
  }
  return std::make_unique<Speculator>(std::move(drafter), choice.depth, std::move(hints));
}

}  // namespace lanefold
