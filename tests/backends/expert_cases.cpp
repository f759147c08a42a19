// Routing and the experts' products. The choices always come from a Route, since a GPU's padding rows need some too.

#include "backends/cases.h"
#include "backends/formats.h"
#include "backends/linear_case.h"

namespace lanefold {
namespace {

/// Logits on a grid, so that there are ties, and so that no two merits are nearly equal without being so.
Case::Filler with_coarse_logits(int experts) {
  return [experts](Random& random, int rows) {
    std::vector<float> logits(rows * experts);
    for (float& logit : logits) logit = static_cast<float>(random.below(41) - 20) / 4;
    return logits;
  };
}

Case route_case(DType type, int experts, Route op, bool with_vectors) {
  Random random(experts);
  Case c{formatted("route to {} of {} in {} groups", op.chosen, experts, op.groups), Program(type),
         plain_steps(random, std::array{1, 11})};
  op.logits = c.program.input(experts);
  c.fillers[op.logits] = with_coarse_logits(experts);
  if (with_vectors) op.expert_scales = add_vector(c.program, random, experts, 1);
  if (with_vectors && op.scores == RouterScores::sigmoid) op.choice_bias = add_vector(c.program, random, experts);
  record(c.program, op);
  return c;
}

struct ExpertShape {
  int experts = 5;
  int chosen = 2;
  int inputs = 264;
  int hidden = 40;
  std::vector<int> row_counts{1, 2, 19};
  Storage storage;
  std::optional<Storage> down_storage;
  bool norm = true;
  bool up = true;
  bool bias = false;
  Gating gating{Activation::silu};
  bool fused = true;           // or else the first product alone
  std::optional<Route> route;  // the rule, if the choice is part of the op
};

Case expert_case(DType type, ExpertShape shape) {
  const Storage down = shape.down_storage.value_or(shape.storage);
  if (shape.storage.scheme) shape.inputs = width_for(*shape.storage.scheme, shape.inputs);
  if (down.scheme && shape.fused) shape.hidden = width_for(*down.scheme, shape.hidden);
  Random random(shape.experts * shape.hidden);
  Case c{formatted("{} of {} {}experts, {} by {}{}", shape.chosen, shape.experts, shape.route ? "routed " : "",
                   shape.hidden, shape.inputs, describe(std::array{shape.storage, down})),
         Program(type), plain_steps(random, shape.row_counts)};
  Program& program = c.program;
  const auto bank = [&](int outputs, int inputs, const Storage& storage) {
    return Projection{program.add(random_bank(random, shape.experts, outputs, inputs, storage)),
                      shape.bias ? add_vector(program, random, shape.experts * outputs) : WeightId::none};
  };
  Route route = shape.route.value_or(Route{});
  route.logits = program.input(shape.experts);
  route.chosen = shape.chosen;
  if (!shape.route) route = record(program, route);
  const Projection gate = bank(shape.hidden, shape.inputs, shape.storage);
  const Projection up = shape.up ? bank(shape.hidden, shape.inputs, shape.storage) : Projection{};
  if (!shape.fused) {
    const int inputs = shape.up ? shape.inputs : shape.chosen * shape.inputs;
    record(program, ExpertLinear{program.input(inputs, type), route.choices, gate, shape.gating, up});
    return c;
  }
  constexpr int kOutputs = 37;
  const FusedMoe mixture{.in = program.input(shape.inputs, shape.norm ? DType::f32 : type),
                         .norm = shape.norm ? add_norm(program, random, shape.inputs) : Norm{},
                         .choices = route.choices,
                         .shares = shape.route ? ValueId::none : program.input(shape.chosen),
                         .projection = gate,
                         .gating = shape.gating,
                         .up = up,
                         .down = bank(kOutputs, shape.hidden, down),
                         .residual = shape.norm ? program.input(kOutputs) : ValueId::none};
  if (!shape.route) {
    record(program, mixture);
    return c;
  }
  c.fillers[route.logits] = with_coarse_logits(shape.experts);
  if (shape.bias) route.expert_scales = add_vector(program, random, shape.experts, 1);
  if (shape.bias && route.scores == RouterScores::sigmoid)
    route.choice_bias = add_vector(program, random, shape.experts);
  record(program, FusedRoutedMoe{route, mixture});
  return c;
}

}  // namespace

Cases route_cases(DType type) {
  constexpr RouterScores kSigmoid = RouterScores::sigmoid;
  return {
      route_case(type, 5, {.chosen = 2}, false), route_case(type, 3, {.chosen = 3, .renormalize = false}, false),
      route_case(type, 600, {.chosen = 70, .renormalize = false, .scale = 2.5F}, true),
      route_case(type, 77, {.chosen = 8, .scores = kSigmoid, .renormalize = false}, false),
      route_case(type, 300, {.chosen = 9, .scores = kSigmoid, .scale = 2.5F, .groups = 12, .kept_groups = 3}, true)};
}

Cases expert_cases(DType type) {
  constexpr Gating kClamped{Activation::quick_gelu, 0.9F, 1};
  const Storage plain{type};
  const std::vector<ExpertShape> shapes{
      {.hidden = 136, .storage = plain},
      {.experts = 40, .chosen = 9, .row_counts = {1, 3}, .storage = plain, .bias = true, .gating = kClamped},
      {.storage = {DType::f32, true}, .norm = false, .up = false, .gating = {Activation::relu_squared}},
      {.inputs = 1160, .hidden = 640, .row_counts = {1}, .storage = {.scheme = kQ4}, .gating = {Activation::gelu_tanh}},
      {.row_counts = {2, 5}, .storage = {.scheme = kQ4K}, .down_storage = Storage{.scheme = kQ6K}, .bias = true},
      {.row_counts = {1, 5}, .storage = {.scheme = kQ8}, .down_storage = plain},
      {.experts = 70, .chosen = 5, .inputs = 72, .row_counts = {1, 2, 3}, .storage = plain, .route = Route{}},
      {.experts = 12,
       .chosen = 3,
       .row_counts = {1, 2},
       .storage = {.scheme = kQ4},
       .bias = true,
       .route = Route{.scores = RouterScores::sigmoid, .scale = 2.5F, .groups = 4, .kept_groups = 2}},
      {.row_counts = {2}, .storage = plain, .norm = false, .up = false, .route = Route{.renormalize = false}},
      // An expert gets several tiles of every kernel, the last of them short.
      {.experts = 3, .inputs = 72, .row_counts = {7, 30, 420, 530}, .storage = plain, .bias = true, .fused = false},
      {.experts = 3,
       .hidden = 150,
       .row_counts = {1, 210},
       .storage = {.scheme = kTernary},
       .bias = true,
       .gating = kClamped,
       .fused = false},
      {.row_counts = {1, 19}, .storage = {.scheme = kAffine4}, .up = false, .fused = false},
  };
  Cases cases;
  for (const ExpertShape& shape : shapes) cases.push_back(expert_case(type, shape));

  Random random(1);
  Case& c = cases.emplace_back("combine_experts", Program(type), plain_steps(random, std::array{1, 6}));
  record(c.program, CombineExperts{c.program.input(5 * 333), c.program.input(5), c.program.input(333)});
  record(c.program, CombineExperts{c.program.input(24), c.program.input(1)});
  return cases;
}

Cases expert_format_cases(DType type) {
  Cases cases;
  for (const Format& format : test_formats()) {
    cases.push_back(
        expert_case(type, {.experts = 3, .inputs = 136, .row_counts = {1}, .storage = {.scheme = format.scheme}}));
  }
  return cases;
}

}  // namespace lanefold
