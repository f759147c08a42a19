// Every port against the f64 reference.

#include <set>

#include "backends/devices.h"
#include "backends/walk.h"

namespace lanefold {
namespace {

using Family = Cases (*)(DType);

/// Attention and experts are slow to simulate, so there the two operand types take the shapes in turn.
Cases cases_for(const Target& target, Family family, DType type) {
  Cases cases = family(type);
  if ((family != attention_cases && family != expert_format_cases) || !is_simulated(target)) return cases;
  Cases share;
  for (size_t i = type == DType::f16 ? 0 : 1; i < cases.size(); i += 2) share.push_back(std::move(cases[i]));
  return share;
}

void check_family(const Target& target, Family family) {
  for (const DType type : kOperandTypes) {
    for (const Case& c : cases_for(target, family, type)) check_case(target, c);
  }
}

TEST_P(Ports, Rows) { check_family(target(), row_cases); }
TEST_P(Ports, Elementwise) { check_family(target(), elementwise_cases); }
TEST_P(Ports, Norms) { check_family(target(), norm_cases); }
TEST_P(Ports, LinearShapes) { check_family(target(), linear_shape_cases); }
TEST_P(Ports, LinearFusions) { check_family(target(), linear_fusion_cases); }
TEST_P(Ports, LinearWeights) { check_family(target(), linear_weight_cases); }
TEST_P(Ports, QuantizedFormats) { check_family(target(), quantized_format_cases); }
TEST_P(Ports, QuantizedShapes) { check_family(target(), quantized_shape_cases); }
TEST_P(Ports, QuantizedMixtures) { check_family(target(), quantized_mixture_cases); }
TEST_P(Ports, BitLinear) { check_family(target(), bitlinear_cases); }
TEST_P(Ports, Rope) { check_family(target(), rope_cases); }
TEST_P(Ports, RopeAttention) { check_family(target(), rope_attention_cases); }
TEST_P(Ports, Attention) { check_family(target(), attention_cases); }
TEST_P(Ports, AttentionParts) { check_family(target(), attention_part_cases); }
TEST_P(Ports, Routing) { check_family(target(), route_cases); }
TEST_P(Ports, Experts) { check_family(target(), expert_cases); }
TEST_P(Ports, ExpertFormats) { check_family(target(), expert_format_cases); }
TEST_P(Ports, Recurrent) { check_family(target(), recurrent_cases); }
TEST_P(Ports, Samplers) { check_family(target(), sampler_cases); }

/// The ports that the tests above run.
std::set<const Port*> exercised_ports(const Target& target, DType type) {
  std::set<const Port*> exercised;
  for (const Family family :
       {row_cases, elementwise_cases, norm_cases, linear_shape_cases, linear_fusion_cases, linear_weight_cases,
        quantized_format_cases, quantized_shape_cases, quantized_mixture_cases, bitlinear_cases, rope_cases,
        rope_attention_cases, attention_cases, attention_part_cases, route_cases, expert_cases, recurrent_cases,
        sampler_cases}) {
    for (const Case& c : cases_for(target, family, type)) {
      walk_bindings(target, c, [&](const Binding& binding, const std::vector<bool>& /*fresh*/) {
        for (const Batch& step : std::span(c.steps).subspan(c.filling_steps)) {
          for (const Port* port : ports_for(binding, step)) exercised.insert(port);
        }
      });
    }
  }
  return exercised;
}

TEST_P(Ports, CasesReachEveryRowOfTheTable) {
  const bool hopper = target().device.runs_sm_90a;
  for (const DType type : kOperandTypes) {
    const std::set<const Port*> exercised = exercised_ports(target(), type);
    for (const Port& port : target().table->ports) {
      if (target().disabled.has(port) || (port.serves.starts_with("sm_90a") && !hopper)) continue;
      EXPECT_TRUE(exercised.contains(&port))
          << "no case with " << name_of(type) << " operands reaches " << port.name << " for " << port.op;
    }
  }
}

}  // namespace
}  // namespace lanefold
