#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/loader.h"
#include "checkpoint/known_formats.h"
#include "cli/commands.h"
#include "cli/formats.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "plan/capability.h"

namespace lanefold {
namespace {

/// What a command shows, in both its forms.
struct Listing {
  Json json = Json::array();
  Table table;
};

Listing list_ports(const BackendTable& backend, const Disabled& disabled) {
  Listing listing{.table = {{"", "OP", "FUSED", "PORT", "SERVES"}}};
  for (const OpKind& kind : op_kinds()) {
    const auto add_row = [&](std::string_view port, std::string serves) {
      listing.table.push_back(
          {"", std::string(kind.name), kind.fused ? "fused" : "", std::string(port), std::move(serves)});
    };
    if (std::ranges::count(backend.ports, kind.name, &Port::op) == 0) {
      add_row("-", kind.fused ? "runs as its expansion" : "is refused");
    }
    for (const Port& port : backend.ports) {
      if (port.op != kind.name) continue;
      const std::string serves(port.serves.empty() ? "everything" : port.serves);
      add_row(port.name, serves + (disabled.has(port) ? " (disabled)" : ""));
      listing.json.push_back(
          {{"op", port.op}, {"name", port.name}, {"serves", serves}, {"disabled", disabled.has(port)}});
    }
  }
  return listing;
}

/// A back end other than the target's is asked of its first device, or of a modest GPU if it has none.
Target target_of(const BackendTable& backend, const Target& chosen) {
  if (&backend == chosen.table) return chosen;
  const std::vector<Device> devices = backend.probe().value_or(std::vector<Device>());
  const Device modest{.kind = backend.kind, .wave_lanes = 32, .shared_memory_bytes = 64 << 10};
  return {&backend, devices.empty() ? modest : devices.front(), chosen.disabled};
}

/// Adds a column to the table of formats, and gives the same as JSON.
Json add_capabilities(const Target& target, Table& table) {
  Json formats = Json::array();
  table.front().emplace_back(name_of(target.table->kind));
  for (size_t i = 0; i < known_formats().size(); ++i) {
    const Format& format = known_formats()[i];
    const Capability capability = capability_of(target, format);
    table[i + 1].push_back(capability.verdict());
    formats.push_back(json_of(format.name, capability));
  }
  return formats;
}

/// The target's table stands for its kind, which shows a simulated GPU's when that is the device.
Status print_backends(const Target& target, bool json) {
  Json backends = Json::array();
  Table formats{{"FORMAT"}};
  for (const Format& format : known_formats()) formats.push_back({format.name});
  for (const BackendKind kind : kBackendKinds) {
    const Result<const BackendTable*> backend = kind == target.table->kind ? target.table : load_backend(kind);
    const Listing ports = backend ? list_ports(**backend, target.disabled) : Listing();
    const std::span<const std::string_view> features =
        backend ? (*backend)->features : std::span<const std::string_view>();
    backends.push_back(
        {{"backend", name_of(kind)},
         {"available", backend.has_value()},
         {"reason", backend ? Json() : Json(backend.error().message)},
         {"ports", ports.json},
         {"features", features},
         {"formats", backend ? add_capabilities(target_of(**backend, target), formats) : Json::array()}});
    if (json) continue;
    TRY(print(formatted("{}{}\n", name_of(kind), backend ? "" : ": " + backend.error().message)));
    TRY(print_table(ports.table));
    if (!features.empty()) TRY(print(formatted("  LANEFOLD_DISABLE also takes {}\n", joined(features, ", "))));
    if (backend) TRY(print("\n"));
  }
  if (!json) return print("\n").and_then([&] { return print_table(formats); });
  Json ops = Json::array();
  for (const OpKind& kind : op_kinds()) ops.push_back({{"name", kind.name}, {"fused", kind.fused}});
  return print_json({{"ops", ops}, {"backends", backends}});
}

struct Interval {
  int first = 1;
  int last = 0;

  bool operator==(const Interval&) const = default;
  /// Takes in `next` if that follows at once.
  bool extend(Interval next) {
    if (next.first != last + 1) return false;
    last = next.last;
    return true;
  }
  std::string text() const { return first == last ? std::to_string(first) : formatted("{}-{}", first, last); }
};

/// Some of a section's ops of one kind, which bind alike over a range of steps.
struct Route {
  Section section = Section::trunk;
  std::string_view op;
  std::vector<std::string_view> ports;
  std::string why;
  Interval rows;
  Interval context;

  bool binds_like(const Route& other) const {
    return section == other.section && op == other.op && ports == other.ports && why == other.why;
  }
};

/// Tells of each row of the port table up to the one that is taken.
std::string explain(const Target& target, const Op& op, const Site& site) {
  std::vector<std::string> reasons;
  for (const Port& port : target.table->ports) {
    if (port.op != kind_of(op).name) continue;
    if (!port.accepts(op, site)) {
      reasons.push_back(formatted("{} serves only {}", port.name, port.serves));
    } else if (target.disabled.has(port)) {
      reasons.push_back(formatted("{} is disabled", port.name));
    } else {
      reasons.push_back(formatted("it serves {}", port.serves.empty() ? "everything" : port.serves));
      return joined(reasons, "; ");
    }
  }
  return "expanded: " + (reasons.empty() ? "it has no port" : joined(reasons, "; "));
}

/// The steps that a schedule serves: those too large for every smaller bucket.
Route reach_of(const Schedule& schedule, const Binding& binding) {
  Route route{.section = schedule.section, .rows = {1, schedule.bucket.rows}, .context = {1, schedule.bucket.context}};
  for (const Schedule& other : binding.schedules) {
    if (other.section != schedule.section) continue;
    const auto [rows, context] = other.bucket;
    if (rows < route.rows.last) route.rows.first = std::max(route.rows.first, rows + 1);
    if (context < route.context.last) route.context.first = std::max(route.context.first, context + 1);
  }
  return route;
}

/// Adds a route, or lets one that binds alike and lies next to it `along` one axis take it in.
void merge(std::vector<Route>& routes, Route route, Interval Route::* along, Interval Route::* across) {
  for (Route& known : routes) {
    if (!known.binds_like(route) || known.*across != route.*across) continue;
    if ((known.*along).last == (route.*along).last || (known.*along).extend(route.*along)) return;
  }
  routes.push_back(std::move(route));
}

/// The halves of these ops each have their own lines, even where one port serves both.
std::vector<Op> listed_parts(const Op& op) {
  if (const auto* both = std::get_if<FusedRopeAttention>(&op)) return {both->append, both->attention};
  if (const auto* both = std::get_if<FusedRoutedMoe>(&op)) return {both->route, both->mixture};
  return {op};
}

Result<std::vector<Route>> routes_of(const Binding& binding) {
  Program expanded = binding.program;  // binding an op again adds values to its program
  std::vector<Route> strips;
  for (const Schedule& schedule : binding.schedules) {
    const Route reach = reach_of(schedule, binding);
    const Site site{&expanded, &binding.target.device, schedule.bucket};
    for (const Op& whole : binding.program.ops(schedule.section)) {
      for (const Op& listed : listed_parts(whole)) {
        const Op& op = find_port(binding.target, whole, site) ? whole : listed;
        Route route = reach;
        route.op = kind_of(listed).name;
        route.why = explain(binding.target, op, site);
        for (const Stage& stage : TRY(bind_op(binding.target, op, expanded, schedule.bucket)))
          route.ports.push_back(stage.port->name);
        merge(strips, std::move(route), &Route::context, &Route::rows);
      }
    }
  }
  std::vector<Route> routes;
  for (Route& strip : strips) merge(routes, std::move(strip), &Route::rows, &Route::context);
  std::ranges::stable_sort(routes, {}, [](const Route& route) { return std::pair(route.section, route.op); });
  return routes;
}

Status print_routes(const Binding& binding, bool json) {
  Listing listing{.table = {{"SECTION", "OP", "ROWS", "CONTEXT", "PORTS", "WHY"}}};
  for (const Route& route : TRY(routes_of(binding))) {
    const std::string section = route.section == Section::trunk ? "trunk" : "head";
    listing.table.push_back({section, std::string(route.op), route.rows.text(), route.context.text(),
                             joined(route.ports, " + "), route.why});
    listing.json.push_back({{"section", section},
                            {"op", route.op},
                            {"rows", {route.rows.first, route.rows.last}},
                            {"context", {route.context.first, route.context.last}},
                            {"ports", route.ports},
                            {"why", route.why}});
  }
  if (json) {
    return print_json(
        {{"device", binding.target.device.id}, {"bindings", listing.json}, {"formats", formats_json(binding)}});
  }
  TRY(print_table(listing.table));
  return print_formats(binding);
}

}  // namespace

Status kernels_command(CommandLine& line) {
  WeightFlags weights;
  std::optional<int> context;
  DeviceFlags device;
  bool json = false;
  weights.declare(line);
  declare_context(line, context);
  device.declare(line);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(weights.check(line, false));

  const Target target = TRY(device.resolve());
  if (weights.name().empty()) return print_backends(target, json);
  return print_routes(TRY(bind_and_report(TRY(weights.open()), target, {.context = context})), json);
}

}  // namespace lanefold
