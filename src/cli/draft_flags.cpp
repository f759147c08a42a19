#include "cli/draft_flags.h"

#include "base/log.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/known_formats.h"

namespace lanefold {

void DraftFlags::declare(CommandLine& line, std::string_view default_drafter) {
  drafter_ = default_drafter;
  const auto read_drafter = [this](const std::string& word) {
    drafter_ = word;
    return Status();
  };
  line.option("--draft", "DRAFTER", read_drafter,
              formatted("What guesses ahead: lookup, mtp, a smaller MODEL, auto or off (default {})", drafter_));
  line.number("--draft-depth", depth_, Range{1, kMostBlockRows - 1},
              "Always guess this many tokens (default: as many as pay, by the clock)");
}

Result<DraftChoice> DraftFlags::resolve() const {
  DraftChoice choice{.depth = depth_, .cache_folder = cache_folder()};
  for (const DrafterKind kind : {DrafterKind::off, DrafterKind::automatic, DrafterKind::lookup, DrafterKind::mtp}) {
    choice.kind = kind;
    if (!equal_in_any_case(choice.name(), drafter_)) continue;
    if (kind == DrafterKind::off && depth_) log_warning("--draft-depth has no effect without a drafter");
    return choice;
  }
  choice.kind = DrafterKind::model;
  choice.model_name = drafter_;
  const auto open = [&]() -> Result<Model> {
    if (std::ranges::count(shape_names(), drafter_) > 0) return Model::from_shape(drafter_, "q4_0");
    choice.model_path = TRY(resolve_model(drafter_, Need::everything));
    return Model::open(*choice.model_path);
  };
  Result<Model> model = open();
  if (!model) return within("--draft takes lookup, mtp, auto, off or a model", model.error());
  choice.model = *std::move(model);
  return choice;
}

}  // namespace lanefold
