#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/gate.h"
#include "server/http.h"
#include "server/loading.h"
#include "server/protocols/protocol.h"

namespace lanefold::server {

/// Answers requests. Any number of threads may use it at once.
struct Service {
  std::shared_ptr<LoadedModel> loaded;
  Gate gate;
  std::vector<Device> devices;  // all of the machine's
  std::string version;
  Clock::duration ping_interval = std::chrono::seconds(10);  // of a stream that has nothing to say
  /// Takes one line for each request that generates or is refused. No line holds a prompt or a reply.
  std::function<void(std::string_view line)> log;
  std::time_t started = std::time(nullptr);

  HttpResponse answer(const HttpRequest& request) const;
};

struct Route;

/// One request, as its route's handler sees it.
struct Call {
  const Service& service;
  const Route& route;
  const HttpRequest& request;
  const Fields& body;  // empty unless it is a POST
  Clock::time_point arrival;

  /// The one that the request is about.
  Outcome<std::shared_ptr<LoadedModel>> model() const;
};

struct Route {
  std::string_view method;
  std::string_view path;  // one that ends in a slash stands for all that begin with it
  Outcome<HttpResponse> (*handle)(const Call& call);
  Dialect dialect = Dialect::llama;
  bool needs_key = true;
};

std::span<const Route> routes();

}  // namespace lanefold::server
