#pragma once

// All that the server needs of HTTP. It hides cpp-httplib, and lets tests call the routes without a socket.

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/problem.h"

namespace lanefold::server {

constexpr size_t kMostBodyBytes = size_t{32} << 20;

struct HttpRequest {
  std::string method;
  std::string path;
  /// Empty if there is no such header. Names are not case-sensitive.
  std::function<std::string(const std::string& name)> header;
  /// Likewise for the query of the URL.
  std::function<std::string(const std::string& name)> parameter;
  /// The body is read only on demand, so that a request that is turned away costs no memory.
  std::function<Outcome<std::string>()> read_body;
  /// This may be copied and called while the response streams.
  std::function<bool()> client_has_left;
};

struct HttpResponse {
  /// Takes text that is not empty, and says whether the client got it.
  using Send = std::function<bool(std::string_view text)>;

  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  /// If set, it sends the body once the headers have gone.
  std::function<void(const Send& send)> stream;
  std::vector<std::pair<std::string, std::string>> headers;
};

struct HttpSettings {
  std::string host;
  int port = 0;                       // 0 takes any that is free
  int connections = 0;                // each has a thread; further ones are closed at once
  std::chrono::seconds patience{60};  // with a client that has stopped sending or reading
};

class HttpServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest& request)>;

  static Result<std::unique_ptr<HttpServer>> bind(const HttpSettings& settings);
  /// Stops listening, and waits for the responses under way.
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
  /// Serves on threads of its own. One of them calls `on_failure` if no more connections can be accepted.
  virtual void start(Handler handler, std::function<void()> on_failure) = 0;
};

}  // namespace lanefold::server
