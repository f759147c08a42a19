// Kernels that copy, combine or norm rows.

#include "backends/cpu/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rowwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

/// Writes `compute(r, piece)` to every piece of every row of `out`.
template <class Compute>
void fill(const CpuCall& call, ValueId out, const Compute& compute) {
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    const Numbers row(call, out, r);
    for_each_piece(call.width(out), [&](Piece piece) HWY_ATTR { row.store(piece, compute(r, piece)); });
  });
}

HWY_INLINE Floats read(const CpuCall& call, ValueId id, int r, Piece piece) { return Numbers(call.row(id, r))[piece]; }

float mean(const float* x, int count) {
  Floats sums = splat(0);
  for_each_piece(count, [&](Piece piece) HWY_ATTR { sums += Numbers(x)[piece]; });
  return hn::ReduceSum(kFloats, sums) / static_cast<float>(count);
}

}  // namespace

void launch(const Embed& op, const CpuCall& call) {
  const PackedWeight table = call.matrix(op.table);
  const PanelShape shape{table.type, call.width(op.out)};
  const size_t size = size_of(table.type);
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR {
    const int entry = op.by_position ? call.batch.rows[r].position : call.batch.rows[r].token;
    alignas(float) std::byte gathered[kLanes * sizeof(float)] = {};
    for (int i = 0; i < piece.count; ++i) {
      std::memcpy(gathered + i * size, table.data + shape.offset(entry, piece.first + i), size);
    }
    return Numbers(gathered, table.type)[{0, kLanes}] * splat(op.scale);
  });
}

void launch(const SelectRows& op, const CpuCall& call) {
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR { return read(call, op.in, call.batch.outputs[r].row, piece); });
}

void launch(const Slice& op, const CpuCall& call) {
  call.for_each(call.rows,
                [&](int r) HWY_ATTR { convert(call.row(op.in, r) + op.first, op.width, {call, op.out, r}); });
}

void launch(const Add& op, const CpuCall& call) {
  fill(call, op.out,
       [&](int r, Piece piece) HWY_ATTR { return read(call, op.in, r, piece) + read(call, op.other, r, piece); });
}

void launch(const Scale& op, const CpuCall& call) {
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR {
    const Floats scaled = read(call, op.in, r, piece) * splat(*call.vector(op.factor));
    return given(op.addend) ? scaled + read(call, op.addend, r, piece) : scaled;
  });
}

void launch(const Combination& combination, const CpuCall& call) {
  const CombineExperts& op = combination.op;
  const auto* parts = reinterpret_cast<const float*>(combination.parts.at(call, 0));
  const size_t chosen = call.width(op.shares);
  const size_t width = call.width(op.out);
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR {
    Floats sum = splat(0);
    for (size_t pair = r * chosen; pair < (r + 1) * chosen; ++pair) {
      sum = hn::MulAdd(splat(call.address<float>(op.shares)[pair]), Numbers(parts + pair * width)[piece], sum);
    }
    return given(op.residual) ? sum + read(call, op.residual, r, piece) : sum;
  });
}

void launch(const Activate& op, const CpuCall& call) {
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR {
    const Floats activated = activate(op.activation, read(call, op.in, r, piece));
    return given(op.up) ? activated * read(call, op.up, r, piece) : activated;
  });
}

void launch(const SoftCap& op, const CpuCall& call) {
  fill(call, op.out, [&](int r, Piece piece) HWY_ATTR { return soft_cap(read(call, op.in, r, piece), op.cap); });
}

void launch(const RmsNorm& op, const CpuCall& call) {
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    rms_norm(call, op.norm, call.row(op.in, r), call.width(op.in), {call, op.out, r});
  });
}

void launch(const GroupNorm& op, const CpuCall& call) {
  const int length = (*call.program)[op.norm.weight].rows();
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    for (int first = 0; first < call.width(op.in); first += op.size) {
      const float* x = call.row(op.in, r) + first;
      const Numbers weight = call.vector(op.norm.weight) + first % length;
      const float scale = inverse_deviation(x, op.size, 0, op.norm.epsilon);
      for_each_piece(op.size, [&](Piece piece) HWY_ATTR {
        Floats normed = Numbers(x)[piece] * splat(scale) * (weight[piece] + splat(op.norm.offset));
        if (given(op.gate.value)) normed *= activate(Activation::silu, Numbers(call.row(op.gate, r) + first)[piece]);
        (Numbers(call, op.out, r) + first).store(piece, normed);
      });
    }
  });
}

void launch(const LayerNorm& op, const CpuCall& call) {
  const int width = call.width(op.in);
  const Numbers weight = call.vector(op.weight);
  const Numbers bias = call.vector(op.bias);
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    const float* x = call.row(op.in, r);
    const Numbers out(call, op.out, r);
    const float centre = mean(x, width);
    const float scale = inverse_deviation(x, width, centre, op.epsilon);
    for_each_piece(width, [&](Piece piece) HWY_ATTR {
      const Floats normed = (Numbers(x)[piece] - splat(centre)) * splat(scale);
      out.store(piece, hn::MulAdd(normed, weight[piece], given(op.bias) ? bias[piece] : splat(0)));
    });
  });
}

void launch(const QuantizeRows& op, const CpuCall& call) {
  const int width = call.width(op.in);
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    const Floats factor = splat(127 / std::max(largest_magnitude(call.row(op.in, r), width), kLeastRowMagnitude));
    const Numbers out(call, op.out, r);
    for_each_piece(width, [&](Piece piece)
                              HWY_ATTR { out.store(piece, hn::Round(read(call, op.in, r, piece) * factor) / factor); });
  });
}

void launch(const FusedAddRmsNorm& op, const CpuCall& call) {
  const int width = call.width(op.in);
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    float* sum = call.row(op.sum, r);
    for_each_piece(width, [&](Piece piece) HWY_ATTR {
      Numbers(sum).store(piece, read(call, op.in, r, piece) + read(call, op.residual, r, piece));
    });
    rms_norm(call, op.norm, sum, width, {call, op.out, r});
  });
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
