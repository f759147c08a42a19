#pragma once

#include <span>

#include "ops/elementwise.h"
#include "ops/norm.h"

namespace lanefold {

/// x Wᵀ + bias, where the bias may be `none`.
struct Projection {
  WeightId weight = WeightId::none;
  WeightId bias = WeightId::none;
};

struct Linear {
  static constexpr std::string_view kName = "linear";
  ValueId in = ValueId::none;  // of the program's operand type
  Projection projection;
  ValueId out = ValueId::none;
  bool is_half = false;  // of a gated pair, whose fused op must give the same bits

  Operands operands() const { return {{in}, {out}, {projection.weight}, {projection.bias}}; }
};
ValueId record(Program& program, Linear op, DType type = DType::f32);
void evaluate(Reference& reference, const Linear& op);

/// x = norm(in), rounded to the operand type; out = activation(projection(x)) * up(x) + residual.
/// The norm, the activation, `up` and the residual are each optional.
struct FusedLinear {
  static constexpr std::string_view kName = "fused_linear";
  ValueId in = ValueId::none;  // f32 with a norm, else of the program's operand type
  Norm norm;
  Projection projection;
  Activation activation = Activation::none;
  Projection up;
  ValueId residual = ValueId::none;  // f32
  ValueId out = ValueId::none;

  Operands operands() const {
    return {{in, residual}, {out}, {projection.weight, up.weight}, {norm.weight, projection.bias, up.bias}};
  }
};
ValueId record(Program& program, FusedLinear op, DType type = DType::f32);
void evaluate(Reference& reference, const FusedLinear& op);
/// Takes off the norm if there is one, so that a port with only the epilogues can bind the rest; else the epilogues.
void expand(Program& program, const FusedLinear& op, Bucket bucket);

/// The shape rule of every linear. Gives the output. A linear that rounds its own input takes it as f32.
ValueId check_linear(Program& program, std::string_view name, const FusedLinear& op, DType type, bool rounds_input);
/// All that follows the prologue, which gave `x`.
void evaluate_product(Reference& reference, const FusedLinear& op, std::span<const double> x);

/// Lets one kernel serve both ops.
inline FusedLinear as_fused(const Linear& op) { return {.in = op.in, .projection = op.projection, .out = op.out}; }
inline FusedLinear as_fused(const FusedLinear& op) { return op; }

}  // namespace lanefold
