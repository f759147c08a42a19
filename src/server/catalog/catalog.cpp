#include "server/catalog/catalog.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>

namespace lanefold::server {
namespace {

constexpr unsigned kMostJudges = 16;

/// Shares the calls of `work(0)` to `work(count - 1)` among the cores.
void share_out(size_t count, const std::function<void(size_t index)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>({count, kMostJudges, std::thread::hardware_concurrency()})) {
    helpers.push_back(std::async(take_turns));
  }
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace

Json json_of(const CatalogEntry& entry) {
  const auto& [found, verdict] = entry;
  const auto known = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const bool is_shape = found.origin == Origin::given && found.path.empty();
  return {{"id", found.id},
          {"source", name_of(found.origin)},
          {"family", known(verdict.family)},
          {"format", known(verdict.format)},
          {"size_bytes", is_shape ? verdict.weights_bytes : found.size_bytes},
          {"max_context", verdict.max_context ? Json(*verdict.max_context) : Json()},
          {"complete", verdict.complete},
          {"runnable_on_backend", verdict.runnable},
          {"fits", verdict.fits ? Json(*verdict.fits) : Json()},
          {"reason", known(verdict.reason)},
          {"removable", found.origin == Origin::hub}};
}

Catalog::Catalog(ModelSettings settings, std::vector<std::filesystem::path> folders, std::optional<GivenModel> given)
    : settings_(std::move(settings)), folders_(std::move(folders)), given_(std::move(given)) {}

Search Catalog::search(std::string_view wanted) const {
  Search search = search_models(folders_, wanted);
  if (!given_) return search;
  std::erase_if(search.models, [this](const FoundModel& found) {
    std::error_code absent;
    return found.id == given_->found.id || std::filesystem::equivalent(found.path, given_->found.path, absent);
  });
  search.models.insert(search.models.begin(), given_->found);
  return search;
}

CatalogListing Catalog::list() const {
  const std::scoped_lock lock(listing_);
  auto [models, notes] = search({});
  std::vector<CatalogEntry> entries;
  std::vector<size_t> changed;
  for (FoundModel& found : models) {
    const auto last = last_listed_.find(found.id);
    const bool same = last != last_listed_.end() && last->second.found == found;
    if (!same) changed.push_back(entries.size());
    entries.push_back({std::move(found), same ? last->second.verdict : LoadVerdict()});
  }
  share_out(changed.size(), [&](size_t i) { entries[changed[i]].verdict = verdict_on(entries[changed[i]].found); });
  last_listed_.clear();
  for (const CatalogEntry& entry : entries) last_listed_.emplace(entry.found.id, entry);
  return {std::move(entries), std::move(notes)};
}

std::optional<FoundModel> Catalog::find(const std::string& id) const {
  if (given_ && id == given_->found.id) return given();
  const std::vector<FoundModel> models = search(id).models;
  const auto found = std::ranges::find(models, id, &FoundModel::id);
  return found == models.end() ? std::nullopt : std::optional(*found);
}

const std::vector<Suggestion>& Catalog::suggestions() const {
  const std::scoped_lock lock(listing_);
  if (!suggestions_) suggestions_ = suggest_models(settings_.target, settings_.workload);
  return *suggestions_;
}

LoadVerdict Catalog::verdict_on(const FoundModel& found) const {
  if (!found.problem.empty()) return {.reason = found.problem};
  if (found.origin == Origin::given) return judge(given_->model, settings_.target, settings_.workload);
  return judge(found.path, settings_.target, settings_.workload);
}

Result<Model> Catalog::open(const FoundModel& found) const {
  if (!found.problem.empty()) return fail(ErrorKind::not_found, "{}", found.problem);
  return found.origin == Origin::given ? given_->model : Model::open(found.path);
}

Workload Catalog::workload_for(const FoundModel& found, const Model& model, std::optional<int> context) const {
  Workload workload = found.origin == Origin::given ? settings_.workload : suited_to(model, settings_.workload);
  if (context) workload.context = context;
  return workload;
}

Result<Estimate> Catalog::estimate(const FoundModel& found, std::optional<int> context) const {
  const Model model = TRY(open(found));
  return server::estimate(model, settings_.target, workload_for(found, model, context));
}

Result<PlannedModel> Catalog::plan(const FoundModel& found, std::optional<int> context) const {
  const Model model = TRY(open(found));
  ModelSettings settings = settings_;
  settings.workload = workload_for(found, model, context);
  if (found.origin == Origin::given) settings.chat_template = given_->chat_template;
  return plan_model(model, found.path.empty() ? std::nullopt : std::optional(found.path), found.id, settings);
}

}  // namespace lanefold::server
