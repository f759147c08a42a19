#include "ops/rope.h"

#include <algorithm>
#include <cmath>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

void check_rope(Program& program, std::string_view name, const Rope& rope, int head_size) {
  if (!given(rope.frequencies)) return;
  program.expect(name, rope.frequencies, std::min(program[rope.frequencies].rows(), head_size / 2), 1);
}

void rotate_heads(Reference& reference, const Rope& rope, int position, size_t head_size, std::span<double> heads) {
  if (!given(rope.frequencies)) return;
  const std::vector<float> frequencies = reference.vector(rope.frequencies);
  for (size_t head = 0; head < heads.size(); head += head_size) {
    for (size_t i = 0; i < frequencies.size(); ++i) {
      const double angle = static_cast<float>(position) * frequencies[i];
      double& x = heads[head + (rope.paired ? 2 * i : i)];
      double& y = heads[head + (rope.paired ? 2 * i + 1 : i + frequencies.size())];
      const double turned_x = x * std::cos(angle) - y * std::sin(angle);
      y = (y * std::cos(angle) + x * std::sin(angle)) * rope.scale;
      x = turned_x * rope.scale;
    }
  }
}

}  // namespace

ValueId record(Program& program, Rotate op, DType type) {
  const int width = round_up(program[op.in].width, op.head_size);
  program.expect(Rotate::kName, op.in, width, DType::f32);
  check_rope(program, Rotate::kName, op.rope, op.head_size);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const Rotate& op) {
  std::ranges::copy(reference.all(op.in), reference.all(op.out).begin());
  for (int r = 0; r < reference.rows(); ++r) {
    rotate_heads(reference, op.rope, reference.batch().rows[r].position, op.head_size, reference.row(op.out, r));
  }
}

void record(Program& program, KvAppend op) {
  program.expect(KvAppend::kName, op.keys, program[op.cache].width(), DType::f32);
  program.expect(KvAppend::kName, op.values, program[op.cache].width(), DType::f32);
  program.append(op);
}

void evaluate(Reference& reference, const KvAppend& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    reference.store(op.cache, r, reference.row(op.keys, r), reference.row(op.values, r));
  }
}

ValueId record(Program& program, FusedRopeQkAppend op) {
  const Cache cache = program[op.cache];
  const int query_width = op.query_heads * cache.head_size;
  program.expect(FusedRopeQkAppend::kName, op.qkv, query_width + 2 * cache.width(), DType::f32);
  program.expect(FusedRopeQkAppend::kName, op.query_norm.weight, cache.head_size, 1);
  program.expect(FusedRopeQkAppend::kName, op.key_norm.weight, cache.head_size, 1);
  program.expect(FusedRopeQkAppend::kName, op.value_norm.weight, cache.head_size, 1);
  check_rope(program, FusedRopeQkAppend::kName, op.rope, cache.head_size);
  op.out = program.output(op.out, query_width, program.operand_type());
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const FusedRopeQkAppend& op) {
  const Cache& cache = reference.program()[op.cache];
  for (int r = 0; r < reference.rows(); ++r) {
    const Row& row = reference.batch().rows[r];
    std::vector<double> qkv(reference.row(op.qkv, r).begin(), reference.row(op.qkv, r).end());
    const std::span<double> queries = std::span(qkv).first(reference.program()[op.out].width);
    const std::span<double> keys = std::span(qkv).subspan(queries.size(), cache.width());
    const std::span<double> values = std::span(qkv).last(cache.width());
    if (given(op.value_norm.weight)) apply_norm(reference, op.value_norm, values);
    if (given(op.query_norm.weight)) apply_norm(reference, op.query_norm, queries);
    if (given(op.key_norm.weight)) apply_norm(reference, op.key_norm, keys);
    rotate_heads(reference, op.rope, row.position, cache.head_size, queries);
    rotate_heads(reference, op.rope, row.position, cache.head_size, keys);
    std::ranges::copy(queries, reference.row(op.out, r).begin());
    reference.store(op.cache, r, keys, values);
  }
}

void expand(Program& program, const FusedRopeQkAppend& op, Bucket /*bucket*/) {
  const Cache cache = program[op.cache];
  const auto prepare = [&](int first, int width, const Norm& norm) {
    ValueId heads = record(program, Slice{op.qkv, first, width});
    if (given(norm.weight)) heads = record(program, RmsNorm{heads, norm});
    return given(op.rope.frequencies) ? record(program, Rotate{heads, cache.head_size, op.rope}) : heads;
  };
  const int query_width = program[op.out].width;
  record(program, Slice{prepare(0, query_width, op.query_norm), 0, query_width, op.out});
  const ValueId keys = prepare(query_width, cache.width(), op.key_norm);
  ValueId values = record(program, Slice{op.qkv, query_width + cache.width(), cache.width()});
  if (given(op.value_norm.weight)) values = record(program, RmsNorm{values, op.value_norm});
  record(program, KvAppend{keys, values, op.cache});
}

}  // namespace lanefold
