#pragma once

// From the QKV projection to rotated queries and a filled cache.

#include "ops/norm.h"

namespace lanefold {

/// Turns pair i of a head by the angle position * frequencies[i], which is rounded to f32 as transformers rounds it.
/// With n frequencies, the numbers past the first 2n of a head stay as they are.
struct Rope {
  WeightId frequencies = WeightId::none;
  bool paired = false;  // pair i is (2i, 2i + 1), not (i, i + n)
  float scale = 1;      // multiplies the sine and the cosine
};

struct Rotate {
  static constexpr std::string_view kName = "rope";
  ValueId in = ValueId::none;  // f32
  int head_size = 0;
  Rope rope;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in}, .writes = {out}, .vectors = {rope.frequencies}}; }
};
ValueId record(Program& program, Rotate op, DType type = DType::f32);
void evaluate(Reference& reference, const Rotate& op);

/// Writes each row's keys and values, both f32, to its slot.
struct KvAppend {
  static constexpr std::string_view kName = "kv_append";
  ValueId keys = ValueId::none;
  ValueId values = ValueId::none;
  CacheId cache = CacheId::none;

  Operands operands() const { return {.reads = {keys, values}}; }
};
void record(Program& program, KvAppend op);
void evaluate(Reference& reference, const KvAppend& op);

/// Splits [queries, keys, values], norms each head, rotates the first two, and appends the last two to the cache.
/// The norms and the rope are each optional.
struct FusedRopeQkAppend {
  static constexpr std::string_view kName = "fused_rope_qk_append";
  ValueId qkv = ValueId::none;  // f32
  int query_heads = 0;
  Norm query_norm;
  Norm key_norm;
  Rope rope;
  CacheId cache = CacheId::none;
  ValueId out = ValueId::none;  // the queries, of the program's operand type
  Norm value_norm;

  Operands operands() const {
    return {.reads = {qkv},
            .writes = {out},
            .vectors = {query_norm.weight, key_norm.weight, value_norm.weight, rope.frequencies}};
  }
};
ValueId record(Program& program, FusedRopeQkAppend op);
void evaluate(Reference& reference, const FusedRopeQkAppend& op);
void expand(Program& program, const FusedRopeQkAppend& op, Bucket bucket);

}  // namespace lanefold
