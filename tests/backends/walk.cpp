#include "backends/walk.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/bounds.h"
#include "backends/devices.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr int kMostNumbersShown = 4;
constexpr int kMostFailuresShown = 6;  // in one test

struct Expected {
  std::string_view op;
  ValueId id;
  std::vector<Inexact> numbers;
};

/// What one step is given and what it must give.
struct Trial {
  std::map<ValueId, std::vector<float>> inputs;
  std::vector<Expected> outputs;
};

std::set<ValueId> inputs_of(const Program& program) {
  std::set<ValueId> inputs;
  for (const Op& op : program.ops()) {
    for (const ValueId id : operands_of(op).reads) inputs.insert(id);
  }
  for (const Op& op : program.ops()) {
    for (const ValueId id : operands_of(op).writes) inputs.erase(id);
  }
  return inputs;
}

/// The same slots are written, but each row attends to one key, which spares the reference most of its work.
Batch only_filling(Batch batch) {
  for (Row& row : batch.rows) row.position = 0;
  return batch;
}

std::vector<Trial> prepare_trials(const Case& c, const Arithmetic& arithmetic) {
  Random random(7);
  Reference reference(c.program, Reference::Rounding::as_declared);
  std::vector<Trial> trials(c.steps.size());
  for (size_t step = 0; step < trials.size(); ++step) {
    const auto rows = static_cast<int>(c.steps[step].rows.size());
    for (const ValueId id : inputs_of(c.program)) {
      trials[step].inputs[id] =
          c.fillers.contains(id) ? c.fillers.at(id)(random, rows) : random.numbers(rows * c.program[id].width);
      reference.write(id, trials[step].inputs[id]);
    }
    if (step < c.filling_steps) {
      reference.run(only_filling(c.steps[step]));
      continue;
    }
    reference.run(c.steps[step]);
    for (const Op& op : c.program.ops()) {
      for (const ValueId id : operands_of(op).writes) {
        if (reference.all(id).empty()) continue;
        trials[step].outputs.push_back({kind_of(op).name, id, expected_of(reference, arithmetic, op, id)});
      }
    }
  }
  return trials;
}

/// Empty if every number is within its bound.
std::string differences(const Expected& expected, std::span<const float> numbers, size_t width) {
  std::string shown;
  int count = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto [wanted, bound] = expected.numbers[i];
    const bool free = std::isnan(wanted);  // Reference::kAnything
    if (free || numbers[i] == wanted || std::abs(numbers[i] - wanted) <= bound) continue;
    if (++count > kMostNumbersShown) continue;
    shown += formatted("\n  row {}, column {}: {} where the reference has {:.9g}, bound {:.3g}", i / width, i % width,
                       numbers[i], wanted, bound);
  }
  if (count == 0) return {};
  return formatted("{} of the {} numbers of {} (value {}) are wrong{}", count, numbers.size(), expected.op,
                   index_of(expected.id), shown);
}

std::string describe_step(const Case& c, const Binding& binding, size_t step) {
  const Batch& batch = c.steps[step];
  std::string text =
      formatted("case: {}, operands {}\nstep {}: {} rows, {} sequences, context {}\nports:", c.name,
                name_of(c.program.operand_type()), step, batch.rows.size(), batch.sequences.size(), batch.context());
  for (const Port* port : ports_for(binding, batch)) text += formatted(" {}", port->name);
  return text;
}

/// Gives what is wrong with the first value that differs, since later ones may only follow from it.
std::string run_trial(Plan& plan, const Batch& batch, const Trial& trial) {
  for (const auto& [id, numbers] : trial.inputs) must(plan.write(id, numbers));
  if (const auto ran = plan.run(batch); !ran) return ran.error().message;
  for (const Expected& expected : trial.outputs) {
    const auto width = static_cast<size_t>(plan.binding().program[expected.id].width);
    const std::vector<float> numbers = must(plan.read(expected.id, static_cast<int>(expected.numbers.size() / width)));
    if (std::string wrong = differences(expected, numbers, width); !wrong.empty()) return wrong;
  }
  return {};
}

bool shown_enough() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() >= kMostFailuresShown;
}

}  // namespace

std::vector<const Port*> ports_for(const Binding& binding, const Batch& batch) {
  std::vector<const Port*> ports;
  for (const Section section : {Section::trunk, Section::head}) {
    const size_t rows = section == Section::trunk ? batch.rows.size() : batch.outputs.size();
    if (rows == 0) continue;
    for (const Stage& stage : binding.schedule_for(section, {static_cast<int>(rows), batch.context()}).stages) {
      ports.push_back(stage.port);
    }
  }
  return ports;
}

void walk_bindings(const Target& target, const Case& c, const BindingVisitor& visit) {
  Program program = c.program;
  for (const Op& op : c.program.ops()) {
    for (const ValueId id : operands_of(op).writes) program.pin(id);
  }
  std::set<std::pair<size_t, const Port*>> met;
  std::vector<Target> targets{target};
  for (size_t next = 0; next < targets.size(); ++next) {
    const Result<Binding> binding = bind_program(program, targets[next], limits_for(c.steps));
    if (!binding) {
      const bool allowed = binding.error().kind == ErrorKind::no_port && (next > 0 || c.may_be_refused);
      EXPECT_TRUE(allowed) << c.name << " is refused: " << binding.error().message;
      continue;
    }
    std::vector<bool> fresh(c.steps.size());
    std::set<std::string_view> bound;
    for (size_t step = c.filling_steps; step < c.steps.size(); ++step) {
      for (const Port* port : ports_for(*binding, c.steps[step])) {
        if (met.emplace(step, port).second) fresh[step] = true;
        bound.insert({port->name, port->op});
      }
    }
    if (std::ranges::count(fresh, true) == 0) continue;
    visit(*binding, fresh);
    for (const std::string_view name : bound) targets.push_back(without(binding->target, name));
  }
}

void check_case(const Target& target, const Case& c) {
  std::map<Arithmetic, std::vector<Trial>> prepared;
  const bool keeps_state = !c.program.caches().empty() || !c.program.states().empty();
  walk_bindings(target, c, [&](const Binding& binding, const std::vector<bool>& fresh) {
    if (shown_enough()) return;
    const Arithmetic arithmetic(binding);
    std::vector<Trial>& trials = prepared[arithmetic];
    if (trials.empty()) trials = prepare_trials(c, arithmetic);
    const std::unique_ptr<Plan> plan = must(Plan::load(binding));
    for (size_t step = 0; step < trials.size(); ++step) {
      if (!keeps_state && !fresh[step]) continue;
      if (!keeps_state || step == 0) must(plan->poison());
      const std::string wrong = run_trial(*plan, c.steps[step], trials[step]);
      ASSERT_TRUE(wrong.empty()) << describe_step(c, binding, step) << "\n" << wrong;
    }
  });
}

}  // namespace lanefold
