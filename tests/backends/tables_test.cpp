// What back ends answer without a device: a port, an expansion or a typed refusal, and never an abort.

#include <algorithm>
#include <set>

#include "backends/devices.h"
#include "backends/formats.h"
#include "backends/loader.h"
#include "backends/transformer.h"
#include "plan/binding.h"
#include "support/results.h"

namespace lanefold {
namespace {

/// Between them, the dense and the hybrid one have every fused op.
Program with_fused_ops(DType type, bool hybrid) {
  Transformer model(type, {.samples = true, .scheme = kTernary, .bitlinear = !hybrid, .hybrid = hybrid});
  Random random(1);
  const Norm norm{model.program.add(Weight::from_numbers("norm", std::vector<float>(model.shape.hidden, 1)))};
  record(model.program, FusedAddRmsNorm{model.hidden, model.hidden, norm});
  record(model.program,
         FusedRopeQkAppend{.qkv = model.program.input(24), .query_heads = 1, .cache = model.program.add(Cache{1, 8})});
  record(model.program, PagedAttention{model.program.input(8, type), {model.program.add(Cache{1, 8}), 1, 1}});
  record(model.program, FusedLinear{model.hidden, norm, {add_matrix(model.program, random, 8, model.shape.hidden)}});
  for (const Op& op : std::vector(model.program.ops().begin(), model.program.ops().end())) {
    if (const auto* routed = std::get_if<FusedRoutedMoe>(&op)) record(model.program, routed->mixture);
  }
  return model.program;
}

void expect_fused_ops_bind(const BackendTable& table, Program program) {
  const Target target{
      &table,
      {.kind = table.kind, .architecture = "sm_80", .units = 8, .wave_lanes = 32, .shared_memory_bytes = 99 << 10}};
  const BackendTable empty_table{.kind = table.kind};
  const std::string refusal = formatted("has no port on the {} back end", title_of(table.kind));
  for (const Op& op : std::vector(program.ops().begin(), program.ops().end())) {
    const OpKind& kind = kind_of(op);
    if (!kind.fused) continue;
    for (const Bucket bucket : {Bucket{1, 256}, Bucket{16, 4096}, Bucket{512, 4096}}) {
      SCOPED_TRACE(formatted("{} on {} for {} rows", kind.name, name_of(table.kind), bucket.rows));
      EXPECT_FALSE(must(bind_op(target, op, program, bucket)).empty());

      const std::vector<Stage> expanded = must(bind_op(without(target, kind.name), op, program, bucket));
      EXPECT_FALSE(expanded.empty());
      for (const Stage& stage : expanded) EXPECT_NE(stage.port->op, kind.name);

      const Result<std::vector<Stage>> lacking = bind_op({&empty_table, target.device}, op, program, bucket);
      EXPECT_TRUE(refused(lacking, ErrorKind::no_port, kind.name));
      EXPECT_TRUE(refused(lacking, ErrorKind::no_port, refusal));
    }
  }
}

void expect_every_fused_op_binds(const BackendTable& table, DType type) {
  for (const bool hybrid : {false, true}) expect_fused_ops_bind(table, with_fused_ops(type, hybrid));
}

TEST(Tables, TheirTestProgramsHaveEveryFusedOp) {
  std::set<const OpKind*> present;
  for (const bool hybrid : {false, true}) {
    const Program program = with_fused_ops(DType::f16, hybrid);
    for (const Op& op : program.ops()) present.insert(&kind_of(op));
  }
  for (const OpKind& kind : op_kinds()) EXPECT_TRUE(present.contains(&kind) || !kind.fused) << kind.name;
}

TEST(Tables, EveryFusedOpOnEveryBackEndBindsOrIsRefusedByName) {
  for (const BackendKind kind : kBackendKinds) {
    const Result<const BackendTable*> table = load_backend(kind);
    if (!table) {
      EXPECT_NE(kind, BackendKind::cpu);
      EXPECT_TRUE(refused(table, ErrorKind::no_port, title_of(kind)));
      continue;
    }
    EXPECT_EQ((*table)->kind, kind);
    for (const DType type : {DType::f16, DType::bf16}) expect_every_fused_op_binds(**table, type);
  }
}

TEST_P(Ports, EveryFusedOpBindsAndSoDoesItsExpansion) { expect_every_fused_op_binds(*target().table, DType::f16); }

TEST_P(Ports, RowsNameAnOpAndCanBeToldApart) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const Port& port : target().table->ports) {
    EXPECT_EQ(std::ranges::count(op_kinds(), port.op, &OpKind::name), 1) << port.op;
    EXPECT_TRUE(seen.emplace(port.op, port.name).second) << port.op << " has two ports called " << port.name;
    EXPECT_TRUE(Disabled(port.name).has(port)) << "LANEFOLD_DISABLE cannot spell " << port.name;
  }
}

TEST_P(Ports, DisablingWhatAPortContainsDisablesIt) {
  const std::span<const Port> ports = target().table->ports;
  for (const Port& port : ports) {
    EXPECT_EQ(port.op == FusedRopeAttention::kName,
              Disabled(FusedRopeQkAppend::kName).has(port) && port.op != FusedRopeQkAppend::kName);
    for (const std::string_view name : port.contains) {
      EXPECT_TRUE(std::ranges::any_of(ports, [&](const Port& other) { return other.op == name || other.name == name; }))
          << name;
      EXPECT_TRUE(Disabled(name).has(port)) << port.name << " outlives " << name;
    }
  }
}

TEST(Tables, ANamedDeviceNeverFallsBack) {
  std::vector<std::string> warnings;
  EXPECT_TRUE(refused(find_target("metal", warnings), ErrorKind::no_port, "Metal"));
  EXPECT_TRUE(refused(find_target("cpu:1", warnings), ErrorKind::no_device, "there is no cpu:1"));
  EXPECT_TRUE(refused(find_target("sim:sm_1", warnings), ErrorKind::no_port, "sim:sm_1"));
  EXPECT_TRUE(refused(find_target("tpu", warnings), ErrorKind::bad_input, "'tpu' is not a device"));
  for (const BackendKind kind : kBackendKinds) {
    const ErrorKind expected = load_backend(kind) ? ErrorKind::no_device : ErrorKind::no_port;
    EXPECT_TRUE(refused(find_target(formatted("{}:999", name_of(kind)), warnings), expected, title_of(kind)));
  }
  EXPECT_TRUE(warnings.empty());
}

}  // namespace
}  // namespace lanefold
