#include "server/http.h"

// The default backlog of 5 drops connections that come in a burst, and an idle connection would wake every 10 ms.
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 250000
#include <httplib.h>

#include <cerrno>
#include <system_error>

#include "base/log.h"
#include "base/sizes.h"

namespace lanefold::server {
namespace {

/// Longer than clients keep an idle connection, so that it is they who close it.
constexpr std::chrono::seconds kKeepAlive{75};
/// No route is this long. The library matches paths with std::regex, which recurses for each character.
constexpr size_t kLongestMatchedPath = 256;

/// The library's own pool can leave a new connection waiting for a thread that streams for minutes.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(size_t limit) : limit_(limit) {}

  bool enqueue(std::function<void()> serve) override {
    connections_.remove_if([](const Connection& connection) { return connection.closed.load(); });
    if (connections_.size() >= limit_) return false;
    Connection& connection = connections_.emplace_back();
    try {
      connection.thread = std::jthread([&connection, serve = std::move(serve)] {
        try {
          serve();
        } catch (const std::exception& error) {
          log_error(formatted("a connection failed: {}", error.what()));
        }
        connection.closed = true;
      });
    } catch (const std::system_error&) {
      connections_.pop_back();
      return false;
    }
    return true;
  }

  void shutdown() override { connections_.clear(); }

 private:
  struct Connection {
    std::atomic<bool> closed = false;
    std::jthread thread;
  };

  size_t limit_;
  std::list<Connection> connections_;
};

Outcome<std::string> read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) return refuse(415, "not_json", "the body is a form; send JSON");
  std::string body;
  bool too_large = request.get_header_value_u64("Content-Length") > kMostBodyBytes;
  const auto append = [&](const char* bytes, size_t count) {
    too_large = count > kMostBodyBytes - body.size();
    if (!too_large) body.append(bytes, count);
    return !too_large;
  };
  if (!too_large && reader(append)) return body;
  if (!too_large) return refuse(400, "unreadable_body", "the body is cut short or compressed; send plain JSON");
  return refuse(413, "request_too_large", "the body is larger than the limit of " + in_binary_units(kMostBodyBytes));
}

class Listener final : public HttpServer {
 public:
  ~Listener() override { server_.stop(); }

  Status take_port(const HttpSettings& settings) {
    server_.new_task_queue = [limit = settings.connections] { return new ThreadPerConnection(limit); };
    // The default is SO_REUSEPORT, with which a second server would silently take half of the first one's clients.
    server_.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    server_.set_tcp_nodelay(true);
    server_.set_keep_alive_timeout(kKeepAlive).set_keep_alive_max_count(SIZE_MAX);
    server_.set_read_timeout(settings.patience).set_write_timeout(settings.patience);
    errno = 0;
    port_ = settings.port == 0 ? server_.bind_to_any_port(settings.host) : settings.port;
    if (settings.port == 0 ? port_ > 0 : server_.bind_to_port(settings.host, port_)) return {};
    const bool explained = errno == EADDRINUSE || errno == EACCES || errno == EADDRNOTAVAIL;
    return fail(ErrorKind::system, "cannot listen on port {} of {}: {}; choose another with --port or --host",
                settings.port, settings.host, explained ? std::generic_category().message(errno) : "no such address");
  }

  int port() const override { return port_; }

  void start(Handler handler, std::function<void()> on_failure) override {
    handler_ = std::move(handler);
    server_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      using Routing = httplib::Server::HandlerResponse;
      if (request.method == "POST" && request.path.size() <= kLongestMatchedPath) return Routing::Unhandled;
      answer(request, response, [] { return std::string(); });
      return Routing::Handled;
    });
    server_.Post(R"([\s\S]*)", [this](const httplib::Request& request, httplib::Response& response,
                                      const httplib::ContentReader& reader) {
      answer(request, response, [&] { return read_body(request, reader); });
    });
    thread_ = std::jthread([this, on_failure = std::move(on_failure)] {
      if (!listen()) on_failure();
    });
    server_.wait_until_ready();  // before which stop() would do nothing
  }

 private:
  bool listen() {
    try {
      return server_.listen_after_bind();
    } catch (const std::exception&) {
      server_.decommission();
      return false;
    }
  }

  void answer(const httplib::Request& request, httplib::Response& response,
              std::function<Outcome<std::string>()> body) const {
    HttpResponse given = handler_({.method = request.method,
                                   .path = request.path,
                                   .header = [&](const std::string& name) { return request.get_header_value(name); },
                                   .parameter = [&](const std::string& name) { return request.get_param_value(name); },
                                   .read_body = std::move(body),
                                   .client_has_left = request.is_connection_closed});
    response.status = given.status;
    for (const auto& [name, value] : given.headers) response.set_header(name, value);
    if (!given.stream) return response.set_content(std::move(given.body), given.content_type);
    response.set_chunked_content_provider(
        given.content_type, [stream = std::move(given.stream)](size_t /*offset*/, httplib::DataSink& sink) {
          stream([&](std::string_view text) { return sink.write(text.data(), text.size()); });
          sink.done();
          return true;
        });
  }

  Handler handler_;
  httplib::Server server_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::bind(const HttpSettings& settings) {
  auto listener = std::make_unique<Listener>();
  TRY(listener->take_port(settings));
  return listener;
}

}  // namespace lanefold::server
