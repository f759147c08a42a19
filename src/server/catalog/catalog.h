#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "server/catalog/search.h"
#include "server/catalog/suggestions.h"
#include "server/catalog/verdict.h"
#include "server/estimate.h"
#include "server/loading.h"

namespace lanefold::server {

/// The model of the command line, which alone may be a shape, be quantised, or have another template.
struct GivenModel {
  FoundModel found;
  Model model;
  std::optional<std::string> chat_template;
};

struct CatalogEntry {
  FoundModel found;
  LoadVerdict verdict;
};

struct CatalogListing {
  std::vector<CatalogEntry> entries;
  std::vector<std::string> notes;
};

/// Without the fields that tell what a server has loaded.
Json json_of(const CatalogEntry& entry);

/// The models that a server may load, which are all that a request can name. Each call sees the disk as it then is.
/// Any number of threads may use it at once.
class Catalog {
 public:
  Catalog(ModelSettings settings, std::vector<std::filesystem::path> folders, std::optional<GivenModel> given = {});

  const ModelSettings& settings() const { return settings_; }
  std::optional<FoundModel> given() const { return given_ ? std::optional(given_->found) : std::nullopt; }

  bool has_folders() const { return !folders_.empty(); }

  /// The given model comes first.
  CatalogListing list() const;
  std::optional<FoundModel> find(const std::string& id) const;

  const std::vector<Suggestion>& suggestions() const;

  /// Without a `context`, these take the server's.
  Result<Estimate> estimate(const FoundModel& found, std::optional<int> context) const;
  /// Refuses a model that does not fit.
  Result<PlannedModel> plan(const FoundModel& found, std::optional<int> context) const;

 private:
  Search search(std::string_view wanted) const;
  LoadVerdict verdict_on(const FoundModel& found) const;
  Result<Model> open(const FoundModel& found) const;
  Workload workload_for(const FoundModel& found, const Model& model, std::optional<int> context) const;

  ModelSettings settings_;
  std::vector<std::filesystem::path> folders_;
  std::optional<GivenModel> given_;
  mutable std::mutex listing_;                               // guards all that follows
  mutable std::map<std::string, CatalogEntry> last_listed_;  // by id
  mutable std::optional<std::vector<Suggestion>> suggestions_;
};

}  // namespace lanefold::server
