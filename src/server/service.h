#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/catalog/catalog.h"
#include "server/gate.h"
#include "server/http.h"
#include "server/pool.h"
#include "server/protocols/protocol.h"
#include "server/pulls.h"

namespace lanefold::server {

/// Answers requests. Any number of threads may use it at once.
struct Service {
  Catalog catalog;
  ModelPool pool;
  Pulls pulls;
  Gate gate;
  std::vector<Device> devices;  // all of the machine's
  std::string version;
  Clock::duration ping_interval = std::chrono::seconds(10);  // of a stream that has nothing to say
  /// Takes one line for each request that generates or is refused. No line holds a prompt or a reply.
  std::function<void(std::string_view line)> log;
  std::time_t started = std::time(nullptr);
  std::atomic<bool> ready = false;  // until the given model has loaded, only the page's files are served

  HttpResponse answer(const HttpRequest& request);
  ModelPool::Recipe recipe_for(const FoundModel& found, std::optional<int> context = {}) const;
};

struct Route;

/// One request, as its route's handler sees it.
struct Call {
  Service& service;
  const Route& route;
  const HttpRequest& request;
  const Fields& body;  // empty unless it is a POST
  Clock::time_point arrival;

  /// What stands for the `*` of the route's path.
  std::string rest_of_path() const;
  /// The model that the body names, loaded if need be. For a name that is not in the catalog, the given model.
  Outcome<ModelPool::Lease> model() const;
  /// The loaded model that `?model=` names. Without that, the given one or else the last used; null if none is loaded.
  Outcome<std::shared_ptr<const LoadedModel>> loaded_model() const;
};

struct Route {
  std::string_view method;
  std::string_view path;  // one that ends in `*` stands for all that begin alike
  Outcome<HttpResponse> (*handle)(const Call& call);
  Dialect dialect = Dialect::llama;
  bool needs_key = true;
};

Refusal not_in_catalog(std::string_view name);

}  // namespace lanefold::server
