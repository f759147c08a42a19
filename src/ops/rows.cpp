#include "ops/rows.h"

#include <algorithm>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {

ValueId record(Program& program, Embed op) {
  op.out = program.output(op.out, program[op.table].columns, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const Embed& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    const Row& row = reference.batch().rows[r];
    const std::vector<double> entry = reference.matrix_row(op.table, op.by_position ? row.position : row.token);
    std::ranges::transform(entry, reference.row(op.out, r).begin(), [&](double number) { return number * op.scale; });
  }
}

ValueId record(Program& program, SelectRows op) {
  program.expect(SelectRows::kName, op.in, program[op.in].width, DType::f32);
  program.pin(op.in);
  program.begin_head();
  op.out = program.output(op.out, program[op.in].width, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const SelectRows& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    std::ranges::copy(reference.row(op.in, reference.batch().outputs[r].row), reference.row(op.out, r).begin());
  }
}

ValueId record(Program& program, Slice op, DType type) {
  program.expect(Slice::kName, op.in, std::max(program[op.in].width, op.first + op.width), DType::f32);
  op.out = program.output(op.out, op.width, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const Slice& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    std::ranges::copy(reference.row(op.in, r).subspan(op.first, op.width), reference.row(op.out, r).begin());
  }
}

}  // namespace lanefold
