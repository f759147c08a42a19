#include "ops/rope_attention.h"

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {

ValueId record(Program& program, FusedRopeAttention op) {
  const size_t recorded = program.ops().size();
  op.attention.queries = op.append.out = record(program, op.append);
  op.attention.out = record(program, op.attention);
  program.take_ops_from(recorded);  // only their checks and their outputs are wanted
  program.append(op);
  return op.attention.out;
}

void evaluate(Reference& reference, const FusedRopeAttention& op) {
  evaluate(reference, op.append);
  reference.round(reference.all(op.append.out), reference.program().operand_type());
  evaluate(reference, op.attention);
}

void expand(Program& program, const FusedRopeAttention& op, Bucket /*bucket*/) {
  program.append(op.append);
  program.append(op.attention);
}

}  // namespace lanefold
