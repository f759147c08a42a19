#pragma once

// Norms. Their inputs are f32.

#include "ops/operands.h"

namespace lanefold {

/// x / sqrt(mean(x²) + epsilon) * (weight + offset)
struct Norm {
  WeightId weight = WeightId::none;
  float epsilon = 0;
  float offset = 0;  // 1 for Gemma
};
/// Norms `x` in place, in groups as long as the weight.
void apply_norm(Reference& reference, const Norm& norm, std::span<double> x);

/// A row that is wider than the weight is normed in groups of the weight's length: head by head.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  ValueId in = ValueId::none;
  Norm norm;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in}, .writes = {out}, .vectors = {norm.weight}}; }
};
ValueId record(Program& program, RmsNorm op, DType type = DType::f32);
void evaluate(Reference& reference, const RmsNorm& op);

/// Norms every `size` numbers of a row apart, and multiplies them by the silu of the optional gate. The weight is as
/// long as the row, or as one group.
struct GroupNorm {
  static constexpr std::string_view kName = "group_norm";
  ValueId in = ValueId::none;
  int size = 0;
  Norm norm;
  Columns gate;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, gate.value}, .writes = {out}, .vectors = {norm.weight}}; }
};
ValueId record(Program& program, GroupNorm op, DType type = DType::f32);
void evaluate(Reference& reference, const GroupNorm& op);

struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  ValueId in = ValueId::none;
  WeightId weight = WeightId::none;
  WeightId bias = WeightId::none;
  float epsilon = 0;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in}, .writes = {out}, .vectors = {weight, bias}}; }
};
ValueId record(Program& program, LayerNorm op, DType type = DType::f32);
void evaluate(Reference& reference, const LayerNorm& op);

/// sum = in + residual; out = norm(sum)
struct FusedAddRmsNorm {
  static constexpr std::string_view kName = "fused_add_rms_norm";
  ValueId in = ValueId::none;
  ValueId residual = ValueId::none;
  Norm norm;
  ValueId sum = ValueId::none;  // f32
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, residual}, .writes = {sum, out}, .vectors = {norm.weight}}; }
};
/// Gives the op back with both outputs made.
FusedAddRmsNorm record(Program& program, FusedAddRmsNorm op, DType type = DType::f32);
void evaluate(Reference& reference, const FusedAddRmsNorm& op);
void expand(Program& program, const FusedAddRmsNorm& op, Bucket bucket);

}  // namespace lanefold
