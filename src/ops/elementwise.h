#pragma once

// Ops in which each output depends on the same place of the inputs, which are f32.

#include <span>

#include "ops/operands.h"

namespace lanefold {

enum class Activation : uint8_t { none, silu, gelu_tanh, gelu_erf, relu, relu_squared, sigmoid, quick_gelu };
double activate(Activation activation, double x);

struct Add {
  static constexpr std::string_view kName = "add";
  ValueId in = ValueId::none;
  ValueId other = ValueId::none;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, other}, .writes = {out}}; }
};
ValueId record(Program& program, Add op, DType type = DType::f32);
void evaluate(Reference& reference, const Add& op);

/// Multiplies `x`, which is row `r` of something, by the silu of `gate`.
void apply_gate(Reference& reference, Columns gate, int r, std::span<double> x);

/// in * factor, plus `addend` if that is given.
struct Scale {
  static constexpr std::string_view kName = "scale";
  ValueId in = ValueId::none;
  WeightId factor = WeightId::none;  // one number
  ValueId addend = ValueId::none;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, addend}, .writes = {out}, .vectors = {factor}}; }
};
ValueId record(Program& program, Scale op, DType type = DType::f32);
void evaluate(Reference& reference, const Scale& op);

/// activation(in), times `up` if that is given.
struct Activate {
  static constexpr std::string_view kName = "activate";
  ValueId in = ValueId::none;
  Activation activation = Activation::none;
  ValueId up = ValueId::none;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in, up}, .writes = {out}}; }
};
ValueId record(Program& program, Activate op, DType type = DType::f32);
void evaluate(Reference& reference, const Activate& op);

/// cap * tanh(in / cap)
struct SoftCap {
  static constexpr std::string_view kName = "soft_cap";
  ValueId in = ValueId::none;
  float cap = 1;
  ValueId out = ValueId::none;  // f32

  Operands operands() const { return {.reads = {in}, .writes = {out}}; }
};
ValueId record(Program& program, SoftCap op);
void evaluate(Reference& reference, const SoftCap& op);

}  // namespace lanefold
