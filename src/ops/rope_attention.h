#pragma once

// All that lies between the QKV projection and the output projection.

#include "ops/attention.h"
#include "ops/rope.h"

namespace lanefold {

/// An append, and the attention of its queries over its cache.
struct FusedRopeAttention {
  static constexpr std::string_view kName = "fused_rope_attention";
  FusedRopeQkAppend append;
  PagedAttention attention;  // recording sets its queries

  Operands operands() const {
    return {.reads = {append.qkv},
            .writes = {append.out, attention.out},
            .vectors = {append.query_norm.weight, append.key_norm.weight, append.value_norm.weight,
                        append.rope.frequencies, attention.sinks}};
  }
};
/// Gives the attention's output.
ValueId record(Program& program, FusedRopeAttention op);
void evaluate(Reference& reference, const FusedRopeAttention& op);
void expand(Program& program, const FusedRopeAttention& op, Bucket bucket);

}  // namespace lanefold
