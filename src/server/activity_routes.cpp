// What the page shows of the server at work.

#include <nlohmann/json.hpp>

#include "hardware/device_json.h"
#include "server/routes.h"

namespace lanefold::server {

Outcome<HttpResponse> show_activity(const Call& call) {
  Json models = Json::array();
  for (const auto& loaded : call.service.pool.contents().models) {
    const Limits& limits = loaded->model.limits;
    const Activity activity = loaded->engine.activity();
    models.push_back({{"id", loaded->model.name},
                      {"context", limits.context},
                      {"running", activity.running.size()},
                      {"queued", activity.queued},
                      {"kv_tokens", limits.pages * kPageTokens},
                      {"kv_tokens_used", activity.used_pages * kPageTokens},
                      {"prompt_tokens_total", activity.prompt_rows},
                      {"generated_tokens_total", activity.drawn_tokens}});
  }
  Json reply = describe_devices(call.service);
  reply["models"] = std::move(models);
  return json_response(reply);
}

Outcome<HttpResponse> show_kernels(const Call& call) {
  const std::shared_ptr<const LoadedModel> loaded = TRY_OUTCOME(call.loaded_model());
  Json data = Json::array();
  if (!loaded) return json_response({{"data", data}});
  for (const auto& [op, port, fewest, most] : loaded->model.ports) {
    data.push_back({{"op", op},
                    {"port", port},
                    {"rows", fewest == most ? std::to_string(most) : formatted("{}-{}", fewest, most)}});
  }
  return json_response({{"data", std::move(data)}});
}

Json describe_devices(const Service& service) {
  Json devices = Json::array();
  for (const Device& device : service.devices) devices.push_back(lanefold::json_of(device));
  return {{"device", lanefold::json_of(service.catalog.settings().target.device)}, {"devices", std::move(devices)}};
}

}  // namespace lanefold::server
