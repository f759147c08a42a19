// The routes that describe the server.

#include <nlohmann/json.hpp>

#include "hardware/device_json.h"
#include "server/routes.h"

namespace lanefold::server {
namespace {

/// Clients look for the context where vLLM, llama-server or Anthropic puts it.
Json describe_model(const Service& service) {
  const ServedModel& model = service.loaded->model;
  std::tm time{};
  char created_at[sizeof "2000-01-01T00:00:00Z"] = {};
  std::strftime(created_at, sizeof created_at, "%FT%TZ", gmtime_r(&service.started, &time));
  return {{"id", model.name},
          {"object", "model"},
          {"created", service.started},
          {"owned_by", "lanefold"},
          {"max_model_len", model.limits.context},
          {"meta",
           {{"n_ctx", model.limits.context}, {"n_ctx_train", model.max_context}, {"n_vocab", model.defaults.vocabulary}}},
          {"type", "model"},
          {"display_name", model.name},
          {"created_at", created_at},
          {"max_input_tokens", model.limits.context}};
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

}  // namespace

Outcome<HttpResponse> health(const Call& call) {
  return call.service.loaded->engine.check_open().map([] { return json_response({{"status", "ok"}}); });
}

Outcome<HttpResponse> list_models(const Call& call) {
  const std::string& name = call.service.loaded->model.name;
  return json_response({{"object", "list"},
                        {"data", Json::array({describe_model(call.service)})},
                        {"has_more", false},
                        {"first_id", name},
                        {"last_id", name}});
}

Outcome<HttpResponse> show_model(const Call& call) {
  const std::string name = call.request.path.substr(call.route.path.size());
  if (name == call.service.loaded->model.name) return json_response(describe_model(call.service));
  return refuse(404, "model_not_found", formatted("the model '{:.200}' is not served here; see /v1/models", name));
}

Outcome<HttpResponse> props(const Call& call) {
  const ServedModel& model = call.service.loaded->model;
  Json devices = Json::array();
  for (const Device& device : call.service.devices) devices.push_back(json_of(device));
  return json_response(
      {{"model_alias", model.name},
       {"family", model.family},
       {"total_slots", model.limits.sequences},
       {"default_generation_settings",
        {{"n_ctx", model.limits.context}, {"params", describe_settings(model.defaults.settings)}}},
       {"modalities", {{"vision", false}, {"audio", false}}},
       {"tool_format", model.style ? Json(model.style->format.name) : Json()},
       {"kv_tokens", model.limits.pages * kPageTokens},
       {"memory_bytes", model.memory_bytes},
       {"build_info", "lanefold " + call.service.version},
       {"device", json_of(model.device)},
       {"devices", std::move(devices)}});
}

Outcome<HttpResponse> slots(const Call& call) {
  const ServedModel& model = call.service.loaded->model;
  const Activity activity = call.service.loaded->engine.activity();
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
  const Activity activity = call.service.loaded->engine.activity();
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
  add("lanefold:kv_pages_used", activity.used_pages, "KV pages that running completions hold.");
  add("lanefold:state_slots_used", activity.used_slots, "State slots that running completions hold.");
  add("llamacpp:kv_cache_usage_ratio", 1.0 * activity.used_pages / call.service.loaded->model.limits.pages,
      "Their share of the KV pages.");
  return HttpResponse{.content_type = "text/plain; version=0.0.4", .body = std::move(text)};
}

}  // namespace lanefold::server
