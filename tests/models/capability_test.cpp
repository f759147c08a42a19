// Every format on every back end: it runs, converts with a message, or is refused at load.

#include "plan/capability.h"

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "backends/loader.h"
#include "checkpoint/known_formats.h"
#include "ops/reference.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr int kOutputs = 32;
constexpr int kInputs = 256;

std::vector<Target> tested_targets() {
  const char* given = std::getenv("LANEFOLD_TEST_DEVICES");
  std::istringstream names(given != nullptr ? given : "cpu,sim:sm_80");
  std::vector<Target> targets;
  std::vector<std::string> warnings;
  for (std::string name; std::getline(names, name, ',');) targets.push_back(must(find_target(name, warnings)));
  return targets;
}

/// `target` without the ports whose layouts `lacks` picks.
Target without_layouts(Target target, bool (*lacks)(const Layout&)) {
  std::string names;
  for (const Port& port : target.table->ports) {
    if (port.layout != nullptr && lacks(*port.layout)) names += formatted("{},", port.name);
  }
  target.disabled = Disabled(names);
  return target;
}

/// One linear, from the program's first value to its last.
Program linear_in(const Format& format) {
  Program program(DType::f16);
  const ValueId in = program.input(kInputs);
  const WeightPart part{
      .name = "the.weight", .source = WeightPart::Source::seeded, .rows = kOutputs, .deviation = 1, .format = format};
  const Norm norm{program.add(Weight::from_numbers("norm", std::vector<float>(kInputs, 1))), 1e-5F};
  const FusedLinear linear{in, norm, {program.add(Weight{{part}, kInputs})}};
  program.pin(is_bitnet(format.scheme) ? record(program, BitLinear{linear}) : record(program, linear));
  return program;
}

/// The error is far below a wrong layout's, which is about 1, and above that of activations in int8.
void expect_runs(Binding binding) {
  const Program program = binding.program;
  const ValueId in{0};
  const ValueId out = *operands_of(program.ops().back()).writes.begin();
  std::vector<float> numbers(kInputs);
  for (int i = 0; i < kInputs; ++i) numbers[i] = std::sin(static_cast<float>(i));
  Batch batch;
  batch.add_sequence(std::vector<TokenId>{0}, 0, std::vector{0});
  Reference reference(program, Reference::Rounding::none);
  reference.write(in, numbers);
  reference.run(batch);

  const std::unique_ptr<Plan> plan = must(Plan::load(std::move(binding)));
  must(plan->write(in, numbers));
  must(plan->run(batch));
  const std::vector<float> found = must(plan->read(out, 1));
  double error = 0;
  double size = 0;
  for (int i = 0; i < kOutputs; ++i) {
    error += std::pow(found[i] - reference.all(out)[i], 2);
    size += std::pow(reference.all(out)[i], 2);
  }
  EXPECT_LT(std::sqrt(error / size), 0.02);
}

/// Gives what the table says, having checked that loading does the same.
Capability::Kind walk(const Target& target, const Format& format) {
  SCOPED_TRACE(format.name + " on " + target.device.id);
  const Capability capability = capability_of(target, format);
  Result<Binding> binding = bind_program(linear_in(format), target, {});
  if (capability.kind == Capability::Kind::unsupported) {
    EXPECT_TRUE(refused(binding, ErrorKind::no_port, "the.weight, in " + format.name));
    EXPECT_TRUE(refused(binding, ErrorKind::no_port, formatted("{} back end", title_of(target.table->kind))));
    return capability.kind;
  }
  const std::vector<std::string> notes = must(binding).notes;
  EXPECT_EQ(notes.size(), capability.kind == Capability::Kind::convert ? 1U : 0U);
  for (const std::string& note : notes) {
    EXPECT_TRUE(note.starts_with(
        formatted("{} is converted to {} on {}, in the.weight: ", format.name, capability.result, target.device.id)))
        << note;
  }
  expect_runs(*std::move(binding));
  return capability.kind;
}

TEST(Capability, EveryFormatDoesAsTheTableSays) {
  for (const Target& target : tested_targets()) {
    for (const Format& format : known_formats()) {
      const bool runs = walk(target, format) != Capability::Kind::unsupported;
      EXPECT_TRUE(runs || target.device.kind != BackendKind::cpu) << format.name;
    }
  }
}

TEST(Capability, WithoutQuantisedPortsNoFormatIsNative) {
  for (const Target& whole : tested_targets()) {
    const Target target = without_layouts(whole, [](const Layout& layout) { return layout.keeps_codes; });
    for (const Format& format : known_formats())
      EXPECT_NE(walk(target, format), Capability::Kind::native) << format.name;
  }
}

TEST(Capability, WithoutAnyLinearEveryFormatIsRefused) {
  for (const Target& whole : tested_targets()) {
    const Target target = without_layouts(whole, [](const Layout&) { return true; });
    for (const Format& format : known_formats()) EXPECT_EQ(walk(target, format), Capability::Kind::unsupported);
  }
}

TEST(Capability, TheCpuKeepsEvenWidthsAndWidensOddOnes) {
  std::vector<std::string> warnings;
  const Target cpu = must(find_target("cpu", warnings));
  EXPECT_EQ(capability_of(cpu, *find_format("q4_k")).verdict(), "native");
  EXPECT_EQ(capability_of(cpu, *find_format("q5_k")).verdict(), "converts to 6-bit codes");
  EXPECT_EQ(capability_of(cpu, *find_format("tq1_0")).verdict(), "converts to 2-bit codes");
}

}  // namespace
}  // namespace lanefold
