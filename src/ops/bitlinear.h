#pragma once

// BitNet's linear, whose input is quantised to 8 bits a token, as it was in training.

#include "ops/linear.h"

namespace lanefold {

/// The smallest magnitude that a row's largest number is taken to have.
constexpr float kLeastRowMagnitude = 1e-5F;

/// With a = 127 / max(max |x|, kLeastRowMagnitude) for each row: out = round(a x) / a, with ties to even.
struct QuantizeRows {
  static constexpr std::string_view kName = "quantize_rows";
  ValueId in = ValueId::none;   // f32
  ValueId out = ValueId::none;  // of the program's operand type

  Operands operands() const { return {.reads = {in}, .writes = {out}}; }
};
ValueId record(Program& program, QuantizeRows op);
void evaluate(Reference& reference, const QuantizeRows& op);

/// A FusedLinear with QuantizeRows after its optional norm. Its input is f32 either way.
/// A port may multiply the integers themselves, or their quotients as the operand type holds them.
struct BitLinear {
  static constexpr std::string_view kName = "bitlinear_matmul";
  FusedLinear linear;

  Operands operands() const { return linear.operands(); }
};
ValueId record(Program& program, BitLinear op, DType type = DType::f32);
void evaluate(Reference& reference, const BitLinear& op);
void expand(Program& program, const BitLinear& op, Bucket bucket);

inline FusedLinear as_fused(const BitLinear& op) { return op.linear; }

}  // namespace lanefold
