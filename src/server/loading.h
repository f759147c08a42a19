#pragma once

// From a checkpoint to a model that takes requests.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "checkpoint/generation_config.h"
#include "engine/workload.h"
#include "server/engine_thread.h"
#include "server/served_model.h"

namespace lanefold::server {

/// How a server runs whichever model it loads.
struct ModelSettings {
  Target target;
  Workload workload;
  std::function<Defaults(const GenerationConfig& config)> defaults;
  std::optional<std::string> chat_template;  // the source of one that replaces the model's
  std::shared_ptr<const Json> template_variables;
};

/// No weight has been read.
struct PlannedModel {
  ServedModel model;
  Blueprint binding;
};

/// Refuses a model that does not fit. A shape with random weights has no `path`.
Result<PlannedModel> plan_model(const Model& model, const std::optional<std::filesystem::path>& path, std::string name,
                                const ModelSettings& settings);

/// Its engine starts to load the weights at once.
struct LoadedModel {
  LoadedModel(PlannedModel planned, int queue_limit);

  const ServedModel model;
  EngineThread engine;
};

}  // namespace lanefold::server
