#include "cli/cached_model.h"

#include <nlohmann/json.hpp>

namespace lanefold {

Json json_of(const CachedModel& model) {
  const auto known = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"id", model.id},
          {"revision", known(model.revision)},
          {"path", known(model.folder)},
          {"size_bytes", model.bytes},
          {"complete", model.complete},
          {"gguf_files", std::vector<std::string>(model.ggufs.begin(), model.ggufs.end())}};
}

}  // namespace lanefold
