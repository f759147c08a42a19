#include <semaphore.h>
#include <sys/resource.h>

#include <csignal>

#include "backends/loader.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/estimate.h"
#include "cli/output.h"
#include "cli/server_flags.h"
#include "server/service.h"

namespace lanefold {
namespace {

/// Counts the signals that ask the server to stop. A semaphore is one of the few things that a handler may touch.
sem_t stop_signals;

void ask_to_stop(int /*signal*/) { sem_post(&stop_signals); }

/// Many systems start a program with room for only 1,024.
void allow_more_connections() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

/// A hub id stays as it is, and a path gives its last name.
std::string served_name(const std::string& model) {
  std::error_code ignored;
  if (!std::filesystem::exists(model, ignored)) return model;
  const std::filesystem::path path = std::filesystem::absolute(model, ignored).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

Status show_estimate(const ServerFlags& flags, const server::ModelSettings& settings) {
  const Model model = TRY(flags.weights.open());
  const Estimate plan = TRY(estimate(model, settings.target, settings.workload));
  TRY(print_estimate(model, plan, flags.generation.json));
  return check_fits(plan);
}

Result<std::optional<server::GivenModel>> open_given_model(const ServerFlags& flags) {
  if (flags.weights.name().empty()) return std::nullopt;
  std::optional<std::string> chat_template = TRY(flags.chat_template());
  const std::optional<std::filesystem::path> path = TRY(flags.weights.path());
  const std::string name = flags.alias.value_or(served_name(flags.weights.name()));
  Model model = TRY(flags.weights.open(path));
  return server::GivenModel{server::found_at(path.value_or(""), name, server::Origin::given), std::move(model),
                            std::move(chat_template)};
}

void report_loading(const server::PlannedModel& planned) {
  const Limits& limits = planned.binding.limits;
  report(planned.model.family, planned.binding);
  log_status(formatted("loading {}: {} at once, with a KV cache of {} tokens", planned.model.name,
                       counted(limits.sequences, "request"), limits.pages * kPageTokens));
}

void report_unloading(const std::string& id) { log_status(formatted("unloaded {}", id)); }

/// Requests under way may finish, until the time is up or a second signal comes.
void drain(server::ModelPool& pool, std::chrono::seconds patience) {
  pool.drain();
  if (pool.has_leases()) log_status("finishing the requests under way; a second signal ends them");
  const server::Clock::time_point deadline = server::Clock::now() + patience;
  while (pool.has_leases() && server::Clock::now() < deadline && sem_trywait(&stop_signals) != 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  pool.abort();
}

/// The listener is taken over, so that it ends before the service that it calls.
Status serve_until_stopped(server::Service& service, std::unique_ptr<server::HttpServer>&& listener,
                           const ServerFlags& flags) {
  std::atomic<bool> deaf = false;
  const std::unique_ptr<server::HttpServer> http = std::move(listener);
  const std::optional<server::FoundModel> given = service.catalog.given();
  std::optional<server::PlannedModel> planned;
  if (given) planned = TRY(service.catalog.plan(*given, {}));
  sem_init(&stop_signals, 0, 0);
  http->start([&service](const server::HttpRequest& request) { return service.answer(request); },
              [&deaf] {
                deaf = true;
                ask_to_stop(0);
              });
  if (given) TRY(service.pool.begin_with(service.recipe_for(*given), *std::exchange(planned, {})));
  service.ready = true;

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, ask_to_stop);
  const std::string host = flags.http_settings().host;
  if (!given)
    log_status(formatted("no model is loaded yet on {}; choose one in a browser, or name one in a request",
                         describe(service.catalog.settings().target.device)));
  log_status(formatted("listening on http://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]",
                       http->port()));
  while (sem_wait(&stop_signals) != 0) continue;
  drain(service.pool, std::chrono::seconds(flags.drain_seconds));
  return deaf ? fail(ErrorKind::system, "the server can accept no more connections") : Status();
}

}  // namespace

Status serve_command(CommandLine& line) {
  ServerFlags flags;
  TRY(flags.parse(line));
  const server::ModelSettings settings = TRY(flags.model_settings());
  if (flags.estimate_memory) return show_estimate(flags, settings);

  server::Gate gate = TRY(flags.gate());
  const server::HttpSettings address = flags.http_settings();
  if (!gate.on_loopback && gate.keys.empty()) {
    log_warning(formatted(
        "whoever can reach {} may use this server, and download and delete models; ask for a key with --api-key",
        address.host));
  }
  std::vector<std::filesystem::path> folders = TRY(flags.folders.resolve());
  std::vector<Device> devices = TRY(report_devices({}));
  allow_more_connections();
  std::unique_ptr<server::HttpServer> listener = TRY(server::HttpServer::bind(address));
  std::optional<server::GivenModel> given = TRY(open_given_model(flags));
  server::Service service{.catalog = server::Catalog(settings, std::move(folders), std::move(given)),
                          .pool = server::ModelPool({settings.target.device.memory_limit_bytes, flags.queue_limit,
                                                     report_loading, report_unloading}),
                          .gate = std::move(gate),
                          .devices = std::move(devices),
                          .version = LANEFOLD_VERSION,
                          .ping_interval = std::chrono::seconds(flags.ping_seconds),
                          .log = log_status};
  return serve_until_stopped(service, std::move(listener), flags);
}

}  // namespace lanefold
