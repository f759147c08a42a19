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
    Route{"GET", "/v1/models", list_models, Dialect::openai},
    Route{"GET", "/models", list_models, Dialect::openai},
    Route{"GET", "/v1/models/", show_model, Dialect::openai},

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
};

const Route* find_route(std::string_view path) {
  const auto* route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.path.ends_with('/') ? path.starts_with(candidate.path) : path == candidate.path;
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

Outcome<HttpResponse> dispatch(const Service& service, const Route* route, const HttpRequest& request) {
  if (request.method == "OPTIONS") return preflight(request);
  if (route == nullptr || route->needs_key) TRY_OUTCOME(service.gate.check_key(request));
  if (route == nullptr) return refuse(404, "unknown_route", formatted("there is no route {:.200}", request.path));
  if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
    return refuse(405, "method_not_allowed", formatted("{} takes {} requests", route->path, route->method));
  }
  try {
    const Clock::time_point arrival = Clock::now();
    return read_json(request).and_then(
        [&](const Json& json) { return route->handle({service, *route, request, Fields(json), arrival}); });
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::out_of_memory, "the machine is out of memory");
  } catch (const std::exception& error) {
    return fail(ErrorKind::system, "{}", error.what());
  }
}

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

std::span<const Route> routes() { return kRoutes; }

Outcome<std::shared_ptr<LoadedModel>> Call::model() const { return service.loaded; }

HttpResponse Service::answer(const HttpRequest& request) const {
  const Route* route = find_route(request.path);
  const Outcome<void> welcome = gate.check_host(request).and_then([&] { return gate.check_origin(request); });
  Outcome<HttpResponse> outcome = welcome.and_then([&] { return dispatch(*this, route, request); });
  if (!outcome && (route == nullptr || route->handle != health)) {
    // The message of a client's mistake may quote its text.
    const Problem& problem = outcome.error();
    log(formatted("{:.100} {} {}", request.path, problem.status, problem.status < 500 ? problem.code : problem.message));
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
