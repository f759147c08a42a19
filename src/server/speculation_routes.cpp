// Whether guessing ahead pays for a model, and why.

#include <nlohmann/json.hpp>

#include "hardware/device_json.h"
#include "server/routes.h"

namespace lanefold::server {
namespace {

std::string_view state_of(const Verdict& verdict) {
  if (verdict.forced) return "forced";
  return verdict.settled() ? "settled" : "profiling";
}

std::string reason_for(const Verdict& verdict) {
  if (verdict.forced) return formatted("--draft-depth sets the guesses of a step to {}", verdict.depth);
  if (!verdict.settled()) {
    return formatted("{} of the {} steps with guesses that a verdict needs are timed", verdict.samples,
                     kSamplesRequired);
  }
  if (verdict.depth == 0) return "steps with guesses were no faster for each token than plain ones";
  return formatted("guessing was faster than plain steps, and fastest at a depth of {}", verdict.depth);
}

Json describe_policy(const Verdict& verdict, const Activity& activity) {
  const double acceptance = static_cast<double>(activity.accepted_tokens) /
                            static_cast<double>(std::max<uint64_t>(activity.drafted_tokens, 1));
  Json policy = {{"state", state_of(verdict)},
                 {"reason", reason_for(verdict)},
                 {"mtp_enabled", verdict.depth > 0},
                 {"block_size", verdict.depth + 1}};
  if (activity.drafted_tokens > 0) policy["acceptance_rate"] = acceptance;
  if (verdict.speedup) policy["speedup"] = *verdict.speedup;
  if (verdict.forced) return policy;
  policy.update({{"samples", verdict.samples}, {"samples_required", kSamplesRequired}});
  if (verdict.settled()) policy["verdict"] = verdict.depth > 0 ? "enable" : "decline";
  return policy;
}

}  // namespace

Outcome<HttpResponse> show_draft_policy(const Call& call) {
  const std::shared_ptr<const LoadedModel> loaded = TRY_OUTCOME(call.loaded_model());
  const Json device = lanefold::json_of(call.service.catalog.settings().target.device);
  Json policy = {{"schema_version", 1},
                 {"state", "unavailable"},
                 {"reason", loaded ? "the server was started with --draft off" : "no model is loaded"},
                 {"verdict", nullptr},
                 {"mtp_enabled", false},
                 {"target", loaded ? Json(loaded->model.name) : Json()},
                 {"drafter", loaded && loaded->model.drafter ? Json(*loaded->model.drafter) : Json()},
                 {"hardware", device["backend"]},
                 {"vendor", device["vendor"]},
                 {"device_name", device["name"]},
                 {"device_architecture", device["architecture"]},
                 {"block_size", nullptr},
                 {"acceptance_rate", nullptr},
                 {"speedup", nullptr},
                 {"samples", nullptr},
                 {"samples_required", nullptr}};
  const Activity activity = loaded ? loaded->engine.activity() : Activity();
  if (activity.verdict) policy.update(describe_policy(*activity.verdict, activity));
  return json_response(policy);
}

}  // namespace lanefold::server
