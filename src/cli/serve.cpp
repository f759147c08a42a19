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

Failure does_not_fit(const Estimate& plan) {
  return fail(ErrorKind::out_of_memory, "the model does not fit in memory: {}", plan.advice);
}

Status show_estimate(const ServerFlags& flags, const server::ModelSettings& settings) {
  const Model model = TRY(flags.weights.open());
  const Estimate plan = TRY(estimate(model, settings.target, settings.workload));
  TRY(print_estimate(model, plan, flags.generation.json));
  return fits(plan.binding) ? Status() : does_not_fit(plan);
}

Result<server::PlannedModel> plan_given_model(const ServerFlags& flags, const server::ModelSettings& settings) {
  const std::optional<std::filesystem::path> path = TRY(flags.weights.path());
  const Model model = TRY(flags.weights.open(path));
  server::PlannedModel planned =
      TRY(server::plan_model(model, path, flags.alias.value_or(served_name(flags.weights.name())), settings));
  if (!fits(planned.binding)) return does_not_fit(TRY(estimate(model, settings.target, settings.workload)));
  report(model.family(), planned.binding);
  const Limits& limits = planned.binding.limits;
  log_status(formatted("{} at once, with a KV cache of {} tokens", counted(limits.sequences, "request"),
                       limits.pages * kPageTokens));
  return planned;
}

/// Requests under way may finish, until the time is up or a second signal comes.
void drain(server::EngineThread& engine, std::chrono::seconds patience) {
  engine.drain();
  if (engine.has_tickets()) log_status("finishing the requests under way; a second signal ends them");
  const server::Clock::time_point deadline = server::Clock::now() + patience;
  while (engine.has_tickets() && server::Clock::now() < deadline && sem_trywait(&stop_signals) != 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  engine.abort();
}

}  // namespace

Status serve_command(CommandLine& line) {
  ServerFlags flags;
  TRY(flags.parse(line));
  const server::ModelSettings settings = TRY(flags.model_settings());
  if (flags.estimate_memory) return show_estimate(flags, settings);

  server::Service service{.gate = TRY(flags.gate()),
                          .devices = TRY(report_devices({})),
                          .version = LANEFOLD_VERSION,
                          .ping_interval = std::chrono::seconds(flags.ping_seconds),
                          .log = log_status};
  const server::HttpSettings address = flags.http_settings();
  if (!service.gate.on_loopback && service.gate.keys.empty()) {
    log_warning(formatted("whoever can reach {} may use this server; ask for a key with --api-key", address.host));
  }
  allow_more_connections();
  sem_init(&stop_signals, 0, 0);
  std::atomic<bool> deaf = false;
  const std::unique_ptr<server::HttpServer> http = TRY(server::HttpServer::bind(address));
  service.loaded = std::make_shared<server::LoadedModel>(TRY(plan_given_model(flags, settings)), settings.queue_limit);
  http->start([&service](const server::HttpRequest& request) { return service.answer(request); },
              [&deaf] {
                deaf = true;
                ask_to_stop(0);
              });
  TRY(service.loaded->engine.wait_until_loaded());

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, ask_to_stop);
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  log_status(formatted("listening on http://{}:{}", is_ipv6 ? "[" + address.host + "]" : address.host, http->port()));
  while (sem_wait(&stop_signals) != 0) continue;
  drain(service.loaded->engine, std::chrono::seconds(flags.drain_seconds));
  return deaf ? fail(ErrorKind::system, "the server can accept no more connections") : Status();
}

}  // namespace lanefold
