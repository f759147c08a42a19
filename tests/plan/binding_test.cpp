#include "plan/binding.h"

#include <algorithm>
#include <map>

#include "backends/inputs.h"
#include "backends/transformer.h"
#include "plan/fake_backend.h"
#include "plan/spared_rows.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr Limits kBindingLimits{.rows = 9, .outputs = 3, .context = 600};
constexpr TransformerShape kBindingShape{.hidden = 24, .head_size = 8, .mlp = 200, .samples = true};

Program one_linear(DType stored = DType::f16) {
  Random random(1);
  Program program(DType::f16);
  const WeightId weight = program.add(random_matrix(random, 8, 8, std::array{Storage{stored}}));
  record(program, FusedLinear{program.input(8), add_norm(program, random, 8), {weight}});
  return program;
}

std::string route(const Binding& binding, int rows) {
  std::string names;
  for (const Stage& stage : binding.schedule_for(Section::trunk, {rows, 1}).stages) {
    names += formatted("{}{}", names.empty() ? "" : " ", stage.port->name);
  }
  return names;
}

Port narrow_port(std::string_view op) {
  Port port = fake_port(op, "narrow");
  port.serves = "up to 4 rows";
  port.accepts = [](const Op&, const Site& site) { return site.bucket.rows <= 4; };
  return port;
}

TEST(Binding, TakesTheFirstPortThatAcceptsAndThenTheExpansion) {
  FakeDevice device;
  device.ports.insert(device.ports.begin(), narrow_port(FusedLinear::kName));
  const auto bind = [&](std::string_view disabled) {
    return must(bind_program(one_linear(), device.target(disabled), kBindingLimits));
  };
  EXPECT_EQ(route(bind(""), 4), "narrow");
  EXPECT_EQ(route(bind(""), 5), "fused_linear");
  EXPECT_EQ(route(bind("narrow"), 4), "fused_linear");
  EXPECT_EQ(route(bind("fused_linear"), 4), "rms_norm linear");
}

TEST(Binding, ARefusalNamesTheKernelTheBackEndAndTheCause) {
  FakeDevice device;
  const auto bind = [&](std::string_view disabled) {
    return bind_program(one_linear(), device.target(disabled), kBindingLimits);
  };
  EXPECT_TRUE(refused(bind("fused_linear,linear"), ErrorKind::no_port,
                      "fused_linear: linear has no port on the ROCm back end: LANEFOLD_DISABLE turns off linear"));
  std::erase_if(device.ports, [](const Port& port) { return port.op.ends_with("linear"); });
  EXPECT_TRUE(refused(bind(""), ErrorKind::no_port, "it has none for this op"));
  device.ports.push_back(narrow_port(Linear::kName));
  EXPECT_TRUE(refused(bind(""), ErrorKind::no_port, "narrow serves only up to 4 rows"));
}

/// Of the linears and attention, in order.
std::vector<int> spared_columns(const Program& program) {
  FakeDevice device;
  Binding binding = must(bind_program(program, device.target(FusedRopeAttention::kName), kBindingLimits));
  std::vector<Stage>& stages = binding.schedules.front().stages;
  spare_rows(binding.program, stages);
  std::vector<int> columns;
  for (const Stage& stage : stages) {
    if (stage.port->op == FusedLinear::kName || stage.port->op == PagedAttention::kName)
      columns.push_back(stage.spared_columns);
  }
  return columns;
}

TEST(Binding, SparesTheLastLayerAllButItsKeysAndValues) {
  const int queries = kBindingShape.query_heads * kBindingShape.head_size;
  const int hidden = kBindingShape.hidden;
  EXPECT_EQ(spared_columns(Transformer(DType::f16, kBindingShape).program),
            (std::vector{0, 0, 0, 0, 0, queries, queries, hidden, kBindingShape.mlp, hidden}));
}

TEST(Binding, SparesNothingThatAPinnedValueDependsOn) {
  Random random(1);
  Program program(DType::f16);
  const auto linear = [&](ValueId in) {
    return record(program, FusedLinear{in, add_norm(program, random, 8), {add_matrix(program, random, 8, 8)}});
  };
  const ValueId x = linear(program.input(8));
  program.pin(linear(x));
  record(program, SelectRows{linear(x)});
  EXPECT_EQ(spared_columns(program), (std::vector{0, 0, 8}));
}

TEST(Binding, RefusesTwoLayoutsOfOneWeight) {
  Layout tiles = kFakeLayout;
  tiles.name = "tiles";
  FakeDevice device;
  device.ports.insert(device.ports.begin(), narrow_port(FusedLinear::kName))->layout = &tiles;
  EXPECT_TRUE(refused(bind_program(one_linear(), device.target(), kBindingLimits), ErrorKind::no_port,
                      "as plain rows, but another port wants it as tiles"));
}

TEST(Binding, RefusesAProgramThatBrokeAShapeRule) {
  FakeDevice device;
  Program program(DType::f16);
  record(program, Add{program.input(8), program.input(9)});
  EXPECT_TRUE(refused(bind_program(program, device.target(), kBindingLimits), ErrorKind::bad_input, "add: "));
}

TEST(Binding, TellsOfRoundedWeightsAndOfNamesThatDisableNothing) {
  FakeDevice device;
  const auto notes = [&](DType stored, std::string_view disabled) {
    return must(bind_program(one_linear(stored), device.target(disabled), kBindingLimits)).notes;
  };
  EXPECT_TRUE(notes(DType::f16, "graphs,fused_linear").empty());
  EXPECT_TRUE(notes(DType::f32, "").at(0).starts_with("1 f32 matrices are rounded to f16"));
  EXPECT_TRUE(notes(DType::f16, "fussed_linear").at(0).starts_with("LANEFOLD_DISABLE names fussed_linear"));
}

/// Plays a schedule, marking each unit of the arena with the value that was last written to it.
void expect_no_value_is_overwritten(const Program& program, const Schedule& schedule) {
  const std::map<ValueId, size_t> offsets(schedule.arena.offsets.begin(), schedule.arena.offsets.end());
  std::vector<ValueId> owners(schedule.arena.bytes / kAlignment, ValueId::none);
  const auto units_of = [&](ValueId id) -> std::span<ValueId> {
    if (program[id].pinned) return {};
    const size_t count = divide_up(program[id].row_bytes() * schedule.bucket.rows, kAlignment);
    const size_t first = offsets.at(id) / kAlignment;
    if (offsets.at(id) % kAlignment != 0 || first + count > owners.size()) throw std::out_of_range("misplaced value");
    return std::span(owners).subspan(first, count);
  };
  for (const Stage& stage : schedule.stages) {
    const Operands operands = operands_of(stage.op);
    for (const ValueId id : operands.writes) std::ranges::fill(units_of(id), id);
    for (const IdList<ValueId>& ids : {operands.reads, operands.writes}) {
      for (const ValueId id : ids) {
        ASSERT_EQ(std::ranges::count(units_of(id), id), std::ssize(units_of(id))) << stage.port->name;
      }
    }
  }
}

TEST(Arena, ValuesNeverOverlapWhileTheyLive) {
  FakeDevice device;
  const Transformer model(DType::bf16, kBindingShape);
  for (const std::string_view disabled :
       {"", "fused_linear", "fused_linear,fused_rope_qk_append,paged_attention,gumbel_max_sample,rejection_sample"}) {
    const Binding binding = must(bind_program(model.program, device.target(disabled), kBindingLimits));
    for (const Schedule& schedule : binding.schedules) {
      expect_no_value_is_overwritten(binding.program, schedule);
      EXPECT_LE(schedule.arena.bytes, binding.memory.arena);
    }
  }
}

TEST(Arena, NorDoTheyInRandomPrograms) {
  FakeDevice device;
  Random random(5);
  for (int round = 0; round < 50; ++round) {
    Program program(DType::f16);
    std::vector<ValueId> values{program.input(2000)};
    for (int i = 0; i < 40; ++i) {
      const ValueId in = values[random.below(static_cast<int>(values.size()))];
      values.push_back(record(program, Slice{in, 0, program[in].width - random.below(program[in].width) / 2}));
    }
    const Binding binding = must(bind_program(program, device.target(), {.rows = 3}));
    for (const Schedule& schedule : binding.schedules) expect_no_value_is_overwritten(binding.program, schedule);
  }
}

TEST(Arena, AChainOfAnyLengthTakesTwoValues) {
  FakeDevice device;
  Program program(DType::f16);
  ValueId x = program.input(kAlignment / sizeof(float));
  for (int i = 0; i < 30; ++i) x = record(program, SoftCap{x});
  EXPECT_EQ(must(bind_program(program, device.target(), {})).memory.arena, 2 * kAlignment);
}

TEST(Disabled, ReadsAListAsPeopleTypeIt) {
  const Disabled disabled(" Fused_Linear,,graphs , narrow\n");
  EXPECT_TRUE(std::ranges::equal(disabled.names(), std::array{"fused_linear", "graphs", "narrow"}));
  EXPECT_FALSE(disabled.has("linear"));
  EXPECT_TRUE(disabled.has(fake_port("fused_linear", "wide")));
  EXPECT_TRUE(disabled.has(fake_port("linear", "narrow")));
  EXPECT_FALSE(disabled.has(fake_port("linear", "wide")));
  EXPECT_TRUE(Disabled("").names().empty());
}

TEST(DeviceChoice, NamesABackEndAndAnIndex) {
  EXPECT_FALSE(must(parse_device_choice("AUTO")).kind);
  for (const BackendKind kind : kBackendKinds) EXPECT_EQ(must(parse_device_choice(title_of(kind))).kind, kind);
  EXPECT_EQ(must(parse_device_choice("cuda")).index, 0);
  EXPECT_EQ(must(parse_device_choice("cuda:12")).index, 12);
  EXPECT_EQ(must(parse_device_choice("sim:sm_80")).simulated, "sm_80");
  for (const std::string_view text :
       {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "auto:0", "sim", "sim:", "sim:../x"}) {
    EXPECT_TRUE(refused(parse_device_choice(text), ErrorKind::bad_input, formatted("'{}' is not a device", text)));
  }
}

}  // namespace
}  // namespace lanefold
