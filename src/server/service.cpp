#include "server/service.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "server/routes.h"

namespace lanefold::server {
namespace {

template <const Protocol& protocol>
Outcome<HttpResponse> generate_by(const Call& call) {
  return generate(call, protocol);
}

constexpr std::array kRoutes{
    Route{"POST", "/v1/chat/completions", generate_by<kChatCompletions>, Dialect::openai},
    Route{"POST", "/chat/completions", generate_by<kChatCompletions>, Dialect::openai},
    Route{"POST", "/v1/completions", generate_by<kCompletions>, Dialect::openai},
    Route{"POST", "/v1/responses", generate_by<kResponses>, Dialect::openai},
    Route{"GET", "/v1/models", show_models, Dialect::openai},
    Route{"GET", "/models", show_models, Dialect::openai},
    Route{"GET", "/v1/models/*", show_model, Dialect::openai},

    Route{"POST", "/v1/messages", generate_by<kMessages>, Dialect::anthropic},
    Route{"POST", "/v1/messages/count_tokens", count_tokens, Dialect::anthropic},

    Route{"POST", "/completion", generate_by<kLlamaCompletion>},
    Route{"POST", "/tokenize", tokenize},
    Route{"POST", "/detokenize", detokenize},
    Route{"POST", "/apply-template", apply_template},
    Route{"GET", "/props", props},
    Route{"GET", "/slots", slots},
    Route{"GET", "/metrics", metrics},
    Route{.method = "GET", .path = "/health", .handle = health, .needs_key = false},
    Route{.method = "GET", .path = "/v1/health", .handle = health, .needs_key = false},

    Route{"GET", "/v1/catalog", show_catalog, Dialect::openai},
    Route{"POST", "/v1/catalog/plan", plan_listed, Dialect::openai},
    Route{"POST", "/v1/catalog/load", load_listed, Dialect::openai},
    Route{"POST", "/v1/catalog/unload", unload_listed, Dialect::openai},
    Route{"POST", "/v1/catalog/remove", remove_listed, Dialect::openai},
    Route{"POST", "/v1/catalog/pull", start_pull, Dialect::openai},
    Route{"GET", "/v1/catalog/pulls", list_pulls, Dialect::openai},
    Route{"POST", "/v1/catalog/pulls/cancel", cancel_pull, Dialect::openai},
    Route{"GET", "/v1/internal/activity", show_activity, Dialect::openai},
    Route{"GET", "/v1/internal/kernels", show_kernels, Dialect::openai},
    Route{"GET", "/v1/internal/mtp-policy", show_draft_policy, Dialect::openai},

    Route{.method = "GET", .path = "/", .handle = show_page, .needs_key = false},
    Route{.method = "GET", .path = "/ui/*", .handle = show_page_file, .needs_key = false},
};

const Route* find_route(std::string_view path) {
  const auto* route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.path.ends_with('*') ? path.starts_with(candidate.path.substr(0, candidate.path.size() - 1))
                                         : path == candidate.path;
  });
  return route == kRoutes.end() ? nullptr : route;
}

/// A browser asks this, without the key, before it lets another site's page send a request.
HttpResponse preflight(const HttpRequest& request) {
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers")},
                      {"Access-Control-Max-Age", "600"}}};
}

Outcome<Json> read_json(const HttpRequest& request) {
  if (request.method != "POST") return Json::object();
  return request.read_body().and_then([](const std::string& text) -> Outcome<Json> {
    Result<Json> json = parse_json(text);
    if (!json) return within("the body", json.error());
    if (!json->is_object()) return fail(ErrorKind::bad_input, "the body must be a JSON object");
    return *std::move(json);
  });
}

Outcome<HttpResponse> dispatch(Service& service, const Route* route, const HttpRequest& request) {
  if (request.method == "OPTIONS") return preflight(request);
  if (route == nullptr || route->needs_key) TRY_OUTCOME(service.gate.check_key(request));
  if (route == nullptr) return refuse(404, "unknown_route", formatted("there is no route {:.200}", request.path));
  if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
    return refuse(405, "method_not_allowed", formatted("{} takes {} requests", route->path, route->method));
  }
  if (!service.ready && (route->needs_key || route->handle == health)) {
    return refuse(503, "loading", "the model is still loading");
  }
  const Clock::time_point arrival = Clock::now();
  return without_exceptions([&] {
    return read_json(request).and_then(
        [&](const Json& json) { return route->handle({service, *route, request, Fields(json), arrival}); });
  });
}

/// These are asked every second or so, and their refusals would bury the rest of the log.
bool is_polled(std::string_view path) { return path.ends_with("/health") || path.starts_with("/v1/internal/"); }

HttpResponse problem_response(const Problem& problem, const Route* route) {
  HttpResponse response = json_response(error_body(problem, route != nullptr ? route->dialect : Dialect::openai));
  response.status = problem.status;
  if (problem.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (problem.status == 405) response.headers.emplace_back("Allow", route->method);
  if (problem.status == 429 || problem.status == 503) response.headers.emplace_back("Retry-After", "1");
  if (problem.status == 413) response.headers.emplace_back("Connection", "close");
  return response;
}

}  // namespace

Refusal not_in_catalog(std::string_view name) {
  return refuse(404, "model_not_found",
                formatted("the model '{:.200}' is not on this server; /v1/catalog lists those that are", name));
}

std::string Call::rest_of_path() const { return request.path.substr(route.path.size() - 1); }

Outcome<ModelPool::Lease> Call::model() const {
  const Json* field = body.peek("model");
  const std::string name = field != nullptr && field->is_string() ? field->get<std::string>() : "";
  if (ModelPool::Lease lease = service.pool.lease_loaded(name)) return lease;

  std::optional<FoundModel> found = name.empty() ? std::nullopt : service.catalog.find(name);
  if (!found) found = service.catalog.given();
  if (!found && name.empty()) {
    const ModelPool::Contents pool = service.pool.contents();
    if (pool.models.empty())
      return fail(ErrorKind::bad_input, "model is missing, and none is loaded; name one from /v1/models");
    found = service.catalog.find(pool.models.front()->model.name);
  }
  if (!found) return not_in_catalog(name);
  if (ModelPool::Lease lease = service.pool.lease_loaded(found->id)) return lease;
  return service.pool.lease(service.recipe_for(*found), request.client_has_left);
}

Outcome<std::shared_ptr<const LoadedModel>> Call::loaded_model() const {
  const ModelPool::Contents pool = service.pool.contents();
  const std::string name = request.parameter("model");
  const std::optional<FoundModel> given = service.catalog.given();
  if (std::shared_ptr<const LoadedModel> loaded = pool.find(name.empty() && given ? given->id : name)) return loaded;
  if (name.empty()) return pool.models.empty() ? nullptr : pool.models.front();
  return refuse(404, "model_not_loaded",
                formatted("the model '{:.200}' is not loaded; /v1/catalog/load loads one", name));
}

ModelPool::Recipe Service::recipe_for(const FoundModel& found, std::optional<int> context) const {
  return {found.id, context, [this, found, context] { return catalog.plan(found, context); }};
}

HttpResponse Service::answer(const HttpRequest& request) {
  const Route* route = find_route(request.path);
  const Outcome<void> welcome = gate.check_host(request).and_then([&] { return gate.check_origin(request); });
  Outcome<HttpResponse> outcome = welcome.and_then([&] { return dispatch(*this, route, request); });
  if (!outcome && !is_polled(request.path)) {
    // The message of a client's mistake may quote its text.
    const Problem& problem = outcome.error();
    log(formatted("{:.100} {} {}", request.path, problem.status,
                  problem.status < 500 ? problem.code : problem.message));
  }
  HttpResponse response = outcome ? *std::move(outcome) : problem_response(outcome.error(), route);
  response.headers.insert(response.headers.end(),
                          {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}, {"Vary", "Origin"}});
  if (const std::string origin = request.header("Origin"); welcome && !origin.empty()) {
    response.headers.emplace_back("Access-Control-Allow-Origin", origin);
  }
  return response;
}

}  // namespace lanefold::server
