#pragma once

// A mixture of experts. Each row chooses a few experts, and adds up what they make of it in the order of its choices.
//
// An expert's matrix is one of a bank (Weight::bank), and a bias holds those of all the experts, one after another.

#include <limits>

#include "ops/linear.h"

namespace lanefold {

/// Eight times what the largest models have.
constexpr int kMaxExperts = 4096;

/// Added to the sum of the chosen scores, which may all be zero.
constexpr float kLeastScoreSum = 1e-20F;

enum class RouterScores : uint8_t { softmax, sigmoid };

/// Chooses each row's experts, best first, with ties to the lower index. A choice's share is its score, divided by the
/// sum of the chosen scores if `renormalize`, times `scale` and its expert's own scale.
struct Route {
  static constexpr std::string_view kName = "route";
  ValueId logits = ValueId::none;  // f32, one for each expert
  int chosen = 1;
  RouterScores scores = RouterScores::softmax;
  bool renormalize = true;
  float scale = 1;
  WeightId expert_scales = WeightId::none;
  WeightId choice_bias = WeightId::none;  // added to sigmoid scores for choosing alone
  /// Sigmoid scores may be chosen from the best groups of neighbours only. A group counts as the sum of its best two.
  int groups = 1;
  int kept_groups = 1;
  ValueId choices = ValueId::none;  // i32
  ValueId shares = ValueId::none;   // f32

  Operands operands() const {
    return {.reads = {logits}, .writes = {choices, shares}, .vectors = {expert_scales, choice_bias}};
  }
};
/// Gives the op back with both outputs made.
Route record(Program& program, Route op);
void evaluate(Reference& reference, const Route& op);

/// activation(min(x, limit)) * (clamp(up, -limit, limit) + up_offset)
struct Gating {
  Activation activation = Activation::none;
  float limit = std::numeric_limits<float>::infinity();
  float up_offset = 0;
};

/// For each of a row's choices, the gating of that expert's `projection` and its optional `up`.
struct ExpertLinear {
  static constexpr std::string_view kName = "expert_linear";
  ValueId in = ValueId::none;  // of the program's operand type: one input for all choices, or one for each
  ValueId choices = ValueId::none;
  Projection projection;
  Gating gating;
  Projection up;
  ValueId out = ValueId::none;  // [choice][output]

  Operands operands() const {
    return {{in, choices}, {out}, {projection.weight, up.weight}, {projection.bias, up.bias}};
  }
};
ValueId record(Program& program, ExpertLinear op, DType type = DType::f32);
void evaluate(Reference& reference, const ExpertLinear& op);

/// The sum of a row's parts, each times its share, plus the optional residual. All are f32.
struct CombineExperts {
  static constexpr std::string_view kName = "combine_experts";
  ValueId in = ValueId::none;  // [choice][output]
  ValueId shares = ValueId::none;
  ValueId residual = ValueId::none;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, shares, residual}, .writes = {out}}; }
};
ValueId record(Program& program, CombineExperts op);
void evaluate(Reference& reference, const CombineExperts& op);

/// The optional norm, an ExpertLinear that is rounded to the operand type, another with `down`, and CombineExperts.
struct FusedMoe {
  static constexpr std::string_view kName = "fused_moe";
  ValueId in = ValueId::none;  // f32 with a norm, else of the program's operand type
  Norm norm;
  ValueId choices = ValueId::none;
  ValueId shares = ValueId::none;
  Projection projection;
  Gating gating;
  Projection up;
  Projection down;
  ValueId residual = ValueId::none;
  ValueId out = ValueId::none;  // f32

  Operands operands() const {
    return {{in, choices, shares, residual},
            {out},
            {projection.weight, up.weight, down.weight},
            {norm.weight, projection.bias, up.bias, down.bias}};
  }
  /// Its two products, without their inputs and outputs.
  ExpertLinear first() const { return {.choices = choices, .projection = projection, .gating = gating, .up = up}; }
  ExpertLinear second() const { return {.choices = choices, .projection = down}; }
};
ValueId record(Program& program, FusedMoe op);
void evaluate(Reference& reference, const FusedMoe& op);
void expand(Program& program, const FusedMoe& op, Bucket bucket);

/// A Route, and the mixture of the experts that it chooses.
struct FusedRoutedMoe {
  static constexpr std::string_view kName = "fused_routed_moe";
  Route route;
  FusedMoe mixture;  // recording sets its choices and shares

  Operands operands() const {
    return {{route.logits, mixture.in, mixture.residual},
            {route.choices, route.shares, mixture.out},
            mixture.operands().matrices,
            {route.expert_scales, route.choice_bias, mixture.norm.weight, mixture.projection.bias, mixture.up.bias,
             mixture.down.bias}};
  }
};
/// Gives the mixture's output.
ValueId record(Program& program, FusedRoutedMoe op);
void evaluate(Reference& reference, const FusedRoutedMoe& op);
void expand(Program& program, const FusedRoutedMoe& op, Bucket bucket);

}  // namespace lanefold
