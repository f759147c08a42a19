#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/command_line.h"
#include "engine/speculation/draft_plan.h"

namespace lanefold {

/// --draft and --draft-depth.
class DraftFlags {
 public:
  void declare(CommandLine& line, std::string_view default_drafter = "auto");
  /// Opens the drafter if it is a model, which is downloaded if need be.
  Result<DraftChoice> resolve() const;

 private:
  std::string drafter_;
  std::optional<int> depth_;
};

}  // namespace lanefold
