#include "plan/binding.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/capability.h"
#include "plan/spared_rows.h"

namespace lanefold {
namespace {

/// `first`, multiplied by `factor` again and again, and lastly `most`.
std::vector<int> ladder(int first, int factor, int most) {
  std::vector<int> rungs;
  for (int64_t rung = first; rung < most; rung *= factor) rungs.push_back(static_cast<int>(rung));
  rungs.push_back(most);
  return rungs;
}

/// The error, told of the op's first quantised matrix if it has one.
Failure with_format(const Error& error, const Op& op, const Program& program) {
  for (const WeightId id : operands_of(op).matrices) {
    for (const WeightPart& part : program[id].parts) {
      if (part.format) return within(formatted("{}, in {}", part.name, part.format->name), error);
    }
  }
  return Failure(error);
}

Status bind_schedule(Binding& binding, Section section, Bucket bucket) {
  Schedule schedule{section, bucket};
  for (size_t i = 0; i < binding.program.ops(section).size(); ++i) {
    const Op op = binding.program.ops(section)[i];  // a copy, since expanding moves the list
    Result<std::vector<Stage>> stages = bind_op(binding.target, op, binding.program, bucket);
    if (!stages) return with_format(stages.error(), op, binding.program);
    std::ranges::move(*stages, std::back_inserter(schedule.stages));
  }
  if (section == Section::trunk && binding.target.table->spares_rows) spare_rows(binding.program, schedule.stages);
  schedule.arena = lay_out_arena(binding.program, schedule.stages, bucket.rows);
  binding.schedules.push_back(std::move(schedule));
  return {};
}

Status choose_packing(Binding& binding, const Stage& stage) {
  const Operands operands = operands_of(stage.op);
  for (const WeightId id : operands.vectors) {
    binding.packings[index_of(id)].bytes = binding.program[id].rows() * sizeof(float);
  }
  for (const WeightId id : operands.matrices) {
    const Weight& weight = binding.program[id];
    const Layout* layout = stage.port->layout;
    Packing& packing = binding.packings[index_of(id)];
    if (packing.layout != nullptr && packing.layout != layout) {
      return fail(ErrorKind::no_port, "{} wants {} laid out as {}, but another port wants it as {}", stage.port->name,
                  weight.name(), layout->name, packing.layout->name);
    }
    const DType type = layout->stored_type(weight, binding.program.operand_type());
    packing = {layout, type, layout->bytes(weight, type)};
  }
  return {};
}

MemoryPlan plan_memory(const Binding& binding) {
  MemoryPlan memory{.workspace = binding.target.table->workspace_bytes(binding.limits)};
  for (size_t i = 0; i < binding.packings.size(); ++i) {
    if (given(binding.packings[i].borrowed)) continue;
    memory.weights += round_up(binding.packings[i].bytes, kAlignment) * binding.program.weights()[i].experts();
  }
  for (const Cache& cache : binding.program.caches()) {
    memory.kv += binding.cache_bytes(cache);
    if (cache.windowed() && binding.limits.window > 0) memory.windowed_kv += binding.cache_bytes(cache);
  }
  memory.recurrent = binding.slot_bytes() * binding.limits.slots;
  for (const Value& value : binding.program.values()) memory.pinned += binding.pinned_bytes(value);
  for (const Schedule& schedule : binding.schedules) {
    memory.arena = std::max(memory.arena, schedule.arena.bytes);
    const Site site{&binding.program, &binding.target.device, schedule.bucket};
    for (const Stage& stage : schedule.stages) {
      memory.scratch = std::max(memory.scratch, stage.port->scratch_bytes(stage.op, site));
    }
  }
  return memory;
}

void note_rounded_weights(Binding& binding) {
  std::map<std::pair<DType, DType>, std::set<std::string_view>> names;
  for (size_t i = 0; i < binding.packings.size(); ++i) {
    const DType stored = binding.packings[i].type;
    for (const WeightPart& part : binding.program.weights()[i].parts) {
      if (!part.format && stored != DType::f32 && stored != part.type) names[{part.type, stored}].insert(part.name);
    }
  }
  for (const auto& [types, matrices] : names) {
    binding.notes.push_back(formatted("{} {} matrices are rounded to {}, which is what this model multiplies in on {}",
                                      matrices.size(), name_of(types.first), name_of(types.second),
                                      binding.target.device.id));
  }
}

void note_unknown_names(Binding& binding) {
  const BackendTable& table = *binding.target.table;
  for (const std::string& name : binding.target.disabled.names()) {
    const auto names_port = [&](const Port& port) { return port.op == name || port.name == name; };
    if (std::ranges::none_of(table.ports, names_port) && std::ranges::count(table.features, name) == 0) {
      binding.notes.push_back(
          formatted("LANEFOLD_DISABLE names {}, which the {} back end does not have; see `lanefold kernels`", name,
                    title_of(table.kind)));
    }
  }
}

}  // namespace

Result<const Port*> find_port(const Target& target, const Op& op, const Site& site) {
  const std::string_view name = kind_of(op).name;
  std::string cause = "it has none for this op; use --device cpu";
  for (const Port& port : target.table->ports) {
    if (port.op != name) continue;
    if (!port.accepts(op, site)) {
      if (!cause.starts_with("LANEFOLD"))
        cause = formatted("{} serves only {}; use --device cpu", port.name, port.serves);
    } else if (target.disabled.has(port)) {
      cause = formatted("LANEFOLD_DISABLE turns off {}; take it out of that list", port.name);
    } else {
      return &port;
    }
  }
  return fail(ErrorKind::no_port, "{} has no port on the {} back end: {}", name, title_of(target.table->kind), cause);
}

Result<std::vector<Stage>> bind_op(const Target& target, const Op& op, Program& program, Bucket bucket) {
  Result<const Port*> port = find_port(target, op, {&program, &target.device, bucket});
  if (port) return std::vector<Stage>{{op, *port}};
  if (!kind_of(op).fused) return Failure(std::move(port).error());

  std::vector<Stage> stages;
  for (const Op& part : expansion_of(op, program, bucket)) {
    Result<std::vector<Stage>> bound = bind_op(target, part, program, bucket);
    if (!bound) return part.index() == op.index() ? Failure(bound.error()) : within(kind_of(op).name, bound.error());
    std::ranges::move(*bound, std::back_inserter(stages));
  }
  return stages;
}

const Schedule& Binding::schedule_for(Section section, Bucket step) const {
  return *std::ranges::find_if(schedules, [&](const Schedule& schedule) {
    return schedule.section == section && step.rows <= schedule.bucket.rows && step.context <= schedule.bucket.context;
  });
}

size_t Binding::pinned_bytes(const Value& value) const {
  const int rows = value.section == Section::trunk ? limits.rows : limits.outputs;
  return value.pinned ? round_up(value.row_bytes() * rows, kAlignment) : 0;
}

size_t Binding::cache_bytes(const Cache& cache) const {
  const int pages = cache.windowed() && limits.window > 0 ? limits.window_pages() : limits.pages;
  return round_up(size_of(program.operand_type()) * 2 * cache.width() * kPageTokens * pages, kAlignment);
}

size_t Binding::slot_bytes() const {
  size_t bytes = 0;
  for (const State& state : program.states()) bytes += round_up(state.numbers * sizeof(float), kAlignment);
  return bytes;
}

Result<Binding> bind_program(Program program, Target target, Limits limits) {
  TRY(program.status());
  if (!program.states().empty()) limits.slots = std::max(limits.slots, limits.sequences);
  if (const ValueId logits = program.results().logits; given(logits)) limits.vocabulary = program[logits].width;
  Binding binding{std::move(program), std::move(target), limits};
  // Attention is bound by context too, since splitting the keys across the device pays only when there are many.
  for (const int rows : ladder(1, 2, limits.rows)) {
    for (const int context : ladder(2 * kSpanTokens, 4, limits.context)) {
      TRY(bind_schedule(binding, Section::trunk, {rows, context}));
    }
  }
  for (const int rows : ladder(1, 2, limits.outputs))
    TRY(bind_schedule(binding, Section::head, {rows, limits.context}));

  binding.packings.resize(binding.program.weights().size());
  for (const Schedule& schedule : binding.schedules) {
    for (const Stage& stage : schedule.stages) TRY(choose_packing(binding, stage));
  }
  binding.memory = plan_memory(binding);
  binding.notes = conversion_notes(binding);
  note_rounded_weights(binding);
  note_unknown_names(binding);
  return binding;
}

void borrow_weights(Binding& borrower, const Binding& lender) {
  const std::span<const Weight> offered = lender.program.weights();
  for (size_t i = 0; i < borrower.packings.size(); ++i) {
    Packing& packing = borrower.packings[i];
    const auto same = std::ranges::find(offered, borrower.program.weights()[i].name(), &Weight::name);
    if (packing.layout == nullptr || same == offered.end()) continue;
    const Packing& theirs = lender.packings[same - offered.begin()];
    if (theirs.layout == packing.layout && theirs.type == packing.type && theirs.bytes == packing.bytes) {
      packing.borrowed = static_cast<WeightId>(same - offered.begin());
    }
  }
  borrower.memory = plan_memory(borrower);
}

}  // namespace lanefold
