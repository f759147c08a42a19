#pragma once

// Ops that move numbers without changing them.

#include "ops/operands.h"

namespace lanefold {

/// Looks up each row's token, or its position, in a table. The table may also serve a linear.
struct Embed {
  static constexpr std::string_view kName = "embed";
  WeightId table = WeightId::none;
  bool by_position = false;
  float scale = 1;
  ValueId out = ValueId::none;  // f32

  Operands operands() const { return {.writes = {out}, .matrices = {table}}; }
};
ValueId record(Program& program, Embed op);
void evaluate(Reference& reference, const Embed& op);

/// Takes the rows that the batch's outputs name. Recording it ends the program's trunk and begins its head.
struct SelectRows {
  static constexpr std::string_view kName = "select_rows";
  ValueId in = ValueId::none;   // f32
  ValueId out = ValueId::none;  // f32

  Operands operands() const { return {.reads = {in}, .writes = {out}}; }
};
ValueId record(Program& program, SelectRows op);
void evaluate(Reference& reference, const SelectRows& op);

/// Copies `width` columns from `first`.
struct Slice {
  static constexpr std::string_view kName = "slice";
  ValueId in = ValueId::none;  // f32
  int first = 0;
  int width = 0;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in}, .writes = {out}}; }
};
ValueId record(Program& program, Slice op, DType type = DType::f32);
void evaluate(Reference& reference, const Slice& op);

}  // namespace lanefold
