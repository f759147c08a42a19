#pragma once

// From the choice of a drafter to a speculator.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "engine/speculation/network_drafter.h"
#include "engine/speculation/speculator.h"

namespace lanefold {

/// `automatic` is a prediction head if there is one that can be used, and else lookup.
enum class DrafterKind { off, automatic, lookup, mtp, model };

struct DraftChoice {
  DrafterKind kind = DrafterKind::off;
  std::optional<Model> model;
  std::string model_name;
  std::optional<std::filesystem::path> model_path;  // a shape has none
  std::optional<int> depth;                         // instead of the policy's
  std::filesystem::path cache_folder;               // of the hint files; empty for none

  /// "lookup", "mtp" or the model's name.
  std::string name() const;
};

/// A drafter with every choice made. No weight has been read.
struct DraftPlan {
  DraftChoice choice;  // which is not `automatic`
  std::optional<Binding> network;
  std::optional<HeadWiring> wiring;
};

/// Adds the drafter's memory and notes to `target`. `hidden` is the target's, which a prediction head needs tapped.
Result<DraftPlan> plan_drafter(const DraftChoice& choice, const Model& model, HiddenValues hidden, Binding& target);

/// Null if the plan has no drafter.
Result<std::unique_ptr<Speculator>> load_speculator(DraftPlan plan, const std::shared_ptr<Plan>& target);

}  // namespace lanefold
