// The routes that list, load, fetch and delete models.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "checkpoint/hub/hub.h"
#include "hardware/device_json.h"
#include "server/routes.h"

namespace lanefold::server {
namespace {

Json describe_pull(const Pull& pull) {
  constexpr std::string_view kStates[] = {"running", "done", "failed", "cancelled"};
  return {{"id", pull.id},
          {"state", kStates[static_cast<int>(pull.state)]},
          {"file", pull.file.empty() ? Json() : Json(pull.file)},
          {"done_bytes", pull.done_bytes},
          {"total_bytes", pull.total_bytes ? Json(*pull.total_bytes) : Json()},
          {"error", pull.error.empty() ? Json() : Json(pull.error)}};
}

Json describe_entry(const CatalogEntry& entry, const ModelPool::Contents& pool) {
  const std::shared_ptr<const LoadedModel> loaded = pool.find(entry.found.id);
  const char* state = loaded != nullptr ? "loaded" : "unloaded";
  Json json = json_of(entry);
  json.update({{"state", pool.loading == entry.found.id ? "loading" : state},
               {"context", loaded != nullptr ? Json(loaded->model.limits.context) : Json()},
               {"memory_bytes", loaded != nullptr ? Json(loaded->model.memory_bytes) : Json()}});
  return json;
}

Result<std::string> read_model_name(const Call& call) {
  std::string name = call.body.required_text("model");
  TRY(call.body.status());
  return name;
}

Outcome<FoundModel> read_listed_model(const Call& call) {
  const std::string name = TRY(read_model_name(call));
  if (const std::optional<FoundModel> found = call.service.catalog.find(name)) return *found;
  return not_in_catalog(name);
}

Status delete_files(const FoundModel& found) {
  const std::string id = TRY(hub_id_in(found.id));
  const std::vector<CachedModel> cached = TRY(list_models(id));
  const auto holds_others = [](const CachedModel& model) {
    return model.ggufs.size() + (has_safetensors_model(model.folder) ? 1 : 0) > 1;
  };
  if (std::ranges::none_of(cached, holds_others)) return remove_model(id).map([](const CachedModel&) {});
  if (id != found.id) return remove_gguf(found.path);
  return fail(ErrorKind::bad_input, "{} has GGUF files too, which would go with it; remove those first", id);
}

}  // namespace

Outcome<HttpResponse> show_catalog(const Call& call) {
  const Service& service = call.service;
  const auto [entries, notes] = service.catalog.list();
  const ModelPool::Contents pool = service.pool.contents();
  Json data = Json::array();
  for (const CatalogEntry& entry : entries) data.push_back(describe_entry(entry, pool));
  Json suggested = Json::array();
  for (const Suggestion& suggestion : service.catalog.suggestions()) {
    const auto is_here = [&](const CatalogEntry& entry) { return entry.found.id == suggestion.id; };
    if (std::ranges::any_of(entries, is_here)) continue;
    suggested.push_back({{"id", suggestion.id},
                         {"description", suggestion.description},
                         {"size_bytes", suggestion.size_bytes},
                         {"fits", suggestion.fits}});
  }
  const Device& device = service.catalog.settings().target.device;
  const std::optional<FoundModel> given = service.catalog.given();
  return json_response({{"data", std::move(data)},
                        {"suggested", std::move(suggested)},
                        {"notes", notes},
                        {"device", lanefold::json_of(device)},
                        {"budget_bytes", device.memory_limit_bytes},
                        {"used_bytes", pool.used_bytes},
                        {"default_model", given ? Json(given->id) : Json()}});
}

Outcome<HttpResponse> plan_listed(const Call& call) {
  const std::optional<int> context = call.body.integer("context", 1, kLongestContext);
  const FoundModel found = TRY_OUTCOME(read_listed_model(call));
  const Result<Estimate> plan = call.service.catalog.estimate(found, context);
  if (!plan) return cannot_load(found.id, plan.error());
  return json_response(json_of(*plan));
}

Outcome<HttpResponse> load_listed(const Call& call) {
  const std::optional<int> context = call.body.integer("context", 1, kLongestContext);
  const FoundModel found = TRY_OUTCOME(read_listed_model(call));
  const ModelPool::Lease lease =
      TRY_OUTCOME(call.service.pool.lease(call.service.recipe_for(found, context), call.request.client_has_left));
  return json_response(
      {{"id", found.id}, {"context", lease->model.limits.context}, {"memory_bytes", lease->model.memory_bytes}});
}

Outcome<HttpResponse> unload_listed(const Call& call) {
  const std::string name = TRY(read_model_name(call));
  // A loaded model's files may have gone.
  if (call.service.pool.contents().find(name) == nullptr) TRY_OUTCOME(read_listed_model(call));
  TRY_OUTCOME(call.service.pool.unload(name, call.request.client_has_left));
  return json_response({{"id", name}});
}

Outcome<HttpResponse> remove_listed(const Call& call) {
  const FoundModel found = TRY_OUTCOME(read_listed_model(call));
  if (found.origin != Origin::hub) {
    return refuse(400, "not_removable",
                  formatted("{} is {}, so its files are yours to delete", found.id,
                            found.origin == Origin::given ? "the server's own model" : "not in the hub cache"));
  }
  for (const Pull& pull : call.service.pulls.list()) {
    if (pull.state != Pull::State::running || hub_id_in(pull.id).value_or("") != TRY(hub_id_in(found.id))) continue;
    return refuse(409, "pull_running", formatted("{} is being pulled; cancel that first", pull.id));
  }
  TRY_OUTCOME(call.service.pool.unload(found.id, call.request.client_has_left, [&] { return delete_files(found); }));
  return json_response({{"id", found.id}});
}

Outcome<HttpResponse> start_pull(const Call& call) {
  TRY_OUTCOME(call.service.pool.check_open());
  const std::string name = TRY(read_model_name(call));
  HttpResponse response = json_response(describe_pull(TRY_OUTCOME(call.service.pulls.start(name))));
  response.status = 202;
  return response;
}

Outcome<HttpResponse> list_pulls(const Call& call) {
  Json data = Json::array();
  for (const Pull& pull : call.service.pulls.list()) data.push_back(describe_pull(pull));
  return json_response({{"data", std::move(data)}});
}

Outcome<HttpResponse> cancel_pull(const Call& call) {
  const std::string name = TRY(read_model_name(call));
  return json_response(describe_pull(TRY_OUTCOME(call.service.pulls.cancel(name))));
}

}  // namespace lanefold::server
