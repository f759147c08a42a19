// The routes that describe the server.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/routes.h"

namespace lanefold::server {
namespace {

/// Clients look for the context where vLLM, llama-server or Anthropic puts it. It is known once the model is `loaded`.
Json describe_model(const std::string& id, const LoadedModel* loaded, std::time_t started) {
  std::tm time{};
  char created_at[sizeof "2000-01-01T00:00:00Z"] = {};
  std::strftime(created_at, sizeof created_at, "%FT%TZ", gmtime_r(&started, &time));
  Json context;
  Json meta;
  if (loaded != nullptr) {
    const ServedModel& model = loaded->model;
    context = model.limits.context;
    meta = {{"n_ctx", context}, {"n_ctx_train", model.max_context}, {"n_vocab", model.defaults.vocabulary}};
  }
  return {{"id", id},
          {"object", "model"},
          {"created", started},
          {"owned_by", "lanefold"},
          {"max_model_len", context},
          {"meta", std::move(meta)},
          {"type", "model"},
          {"display_name", id},
          {"created_at", created_at},
          {"max_input_tokens", context}};
}

/// A server that was started for one model offers no others, since many clients take whichever comes first.
std::vector<std::string> offered_models(const Catalog& catalog, const ModelPool::Contents& pool) {
  std::vector<std::string> ids;
  const auto offer = [&](const std::string& id) {
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  const std::optional<FoundModel> given = catalog.given();
  if (given) offer(given->id);
  for (const auto& loaded : pool.models) offer(loaded->model.name);
  if (given && !catalog.has_folders()) return ids;
  for (const CatalogEntry& entry : catalog.list().entries) {
    if (entry.verdict.loads()) offer(entry.found.id);
  }
  return ids;
}

Json describe_settings(const Request& settings) {
  const Penalties& penalties = settings.penalties;
  return {{"n_predict", settings.max_tokens == kUnlimited ? -1 : settings.max_tokens},
          {"temperature", shortest(settings.sampling.temperature)},
          {"top_k", settings.sampling.top_k},
          {"top_p", shortest(settings.sampling.top_p)},
          {"min_p", shortest(settings.sampling.min_p)},
          {"repeat_penalty", shortest(penalties.repetition)},
          {"presence_penalty", shortest(penalties.presence)},
          {"frequency_penalty", shortest(penalties.frequency)},
          {"repeat_last_n", penalties.window == kUnlimited ? -1 : penalties.window}};
}

Json properties_of(const ServedModel& model) {
  return {{"model_alias", model.name},
          {"family", model.family},
          {"total_slots", model.limits.sequences},
          {"default_generation_settings",
           {{"n_ctx", model.limits.context}, {"params", describe_settings(model.defaults.settings)}}},
          {"modalities", {{"vision", false}, {"audio", false}}},
          {"tool_format", model.style ? Json(model.style->format.name) : Json()},
          {"kv_tokens", model.limits.pages * kPageTokens},
          {"memory_bytes", model.memory_bytes}};
}

}  // namespace

Outcome<HttpResponse> health(const Call& call) {
  return call.service.pool.check_open().map([] { return json_response({{"status", "ok"}}); });
}

Outcome<HttpResponse> show_models(const Call& call) {
  const ModelPool::Contents pool = call.service.pool.contents();
  const std::vector<std::string> ids = offered_models(call.service.catalog, pool);
  Json data = Json::array();
  for (const std::string& id : ids) data.push_back(describe_model(id, pool.find(id).get(), call.service.started));
  return json_response({{"object", "list"},
                        {"data", std::move(data)},
                        {"has_more", false},
                        {"first_id", ids.empty() ? Json() : Json(ids.front())},
                        {"last_id", ids.empty() ? Json() : Json(ids.back())}});
}

Outcome<HttpResponse> show_model(const Call& call) {
  const std::string name = call.rest_of_path();
  const std::shared_ptr<const LoadedModel> loaded = call.service.pool.contents().find(name);
  if (!loaded && !call.service.catalog.find(name)) return not_in_catalog(name);
  return json_response(describe_model(name, loaded.get(), call.service.started));
}

Outcome<HttpResponse> props(const Call& call) {
  const std::shared_ptr<const LoadedModel> loaded = TRY_OUTCOME(call.loaded_model());
  Json reply = loaded ? properties_of(loaded->model) : Json{{"model_alias", nullptr}};
  reply["build_info"] = "lanefold " + call.service.version;
  reply.update(describe_devices(call.service));
  return json_response(reply);
}

Outcome<HttpResponse> slots(const Call& call) {
  const std::shared_ptr<const LoadedModel> loaded = TRY_OUTCOME(call.loaded_model());
  if (!loaded) return json_response(Json::array());
  const ServedModel& model = loaded->model;
  const Activity activity = loaded->engine.activity();
  Json list = Json::array();
  for (int i = 0; i < model.limits.sequences; ++i) {
    const bool busy = i < std::ssize(activity.running);
    Json slot = {{"id", i}, {"n_ctx", model.limits.context}, {"is_processing", busy}};
    if (busy) {
      const Account& running = activity.running[i];
      slot.update({{"id_task", static_cast<uint64_t>(running.request)},
                   {"n_prompt_tokens", running.prompt_tokens},
                   {"n_prompt_tokens_processed", std::min(running.read_tokens, running.prompt_tokens)},
                   {"next_token", {{"n_decoded", running.drawn_tokens}}}});
    }
    list.push_back(std::move(slot));
  }
  return json_response(list);
}

/// The names that llama-server has too are its own, so that dashboards keep working.
Outcome<HttpResponse> metrics(const Call& call) {
  const std::shared_ptr<const LoadedModel> loaded = TRY_OUTCOME(call.loaded_model());
  const Activity activity = loaded ? loaded->engine.activity() : Activity();
  std::string text;
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    text += formatted("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                      name.ends_with("_total") ? "counter" : "gauge", value);
  };
  add("llamacpp:prompt_tokens_total", activity.prompt_rows, "Prompt tokens read, not reused.");
  add("llamacpp:prompt_seconds_total", activity.prefill_seconds, "Time in steps that read a prompt.");
  add("llamacpp:tokens_predicted_total", activity.drawn_tokens, "Tokens drawn.");
  add("llamacpp:tokens_predicted_seconds_total", activity.decode_seconds, "Time in steps that only draw tokens.");
  add("llamacpp:n_decode_total", activity.steps, "Steps run.");
  add("llamacpp:requests_processing", activity.running.size(), "Completions under way.");
  add("llamacpp:requests_deferred", activity.queued, "Requests that wait to start.");
  add("lanefold:reused_tokens_total", activity.reused_tokens, "Prompt tokens taken from the cache.");
  add("lanefold:preemptions_total", activity.preemptions, "Times that a completion gave its pages back, and waited.");
  add("lanefold:drafted_tokens_total", activity.drafted_tokens, "Tokens that the drafter guessed.");
  add("lanefold:accepted_tokens_total", activity.accepted_tokens, "Those of them that were right.");
  add("lanefold:kv_pages_used", activity.used_pages, "KV pages that running completions hold.");
  add("lanefold:state_slots_used", activity.used_slots, "State slots that running completions hold.");
  add("llamacpp:kv_cache_usage_ratio", loaded ? 1.0 * activity.used_pages / loaded->model.limits.pages : 0,
      "Their share of the KV pages.");
  return HttpResponse{.content_type = "text/plain; version=0.0.4", .body = std::move(text)};
}

}  // namespace lanefold::server
