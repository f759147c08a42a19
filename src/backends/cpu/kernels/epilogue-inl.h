// What comes before and after the products of any linear.
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_EPILOGUE_INL_H
#undef LANEFOLD_CPU_EPILOGUE_INL_H
#else
#define LANEFOLD_CPU_EPILOGUE_INL_H
#endif

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// So many rows of a block's totals fit L1 with their outputs.
constexpr int kFinishedRows = 16;

/// Some places of one group, and some outputs. It starts at a panel's first output.
struct Block {
  int expert;
  int first_place;
  int rows;
  int first_output;
  int outputs;
  int later_rows = 0;  // that are finished next

  Block part_from(int first_row) const {
    const int count = std::min(kFinishedRows, rows - first_row);
    return {expert, first_place + first_row, count, first_output, outputs, rows - first_row - count};
  }
};

/// The input of `pair`, after the product's norm if it has one. That goes to `normed`.
inline Numbers input_of(const Product& product, const CpuCall& call, int pair, Numbers normed) {
  const std::byte* row = product.in.at(call, static_cast<size_t>(pair / product.sharers) * product.inputs);
  if (!given(product.norm.weight)) return {row, product.in.type(call)};
  rms_norm(call, product.norm, reinterpret_cast<const float*>(row), product.inputs, normed);
  return normed;
}

/// Calls `lay_out(pair)` for the first of each run of pairs that share an input: for all of them, or for this thread's
/// share if the inputs are laid out for all threads.
template <class LayOut>
void lay_out_inputs(const Product& product, const CpuCall& call, bool shared, const LayOut& lay_out) {
  const int inputs = call.rows * product.chosen / product.sharers;
  if (shared) {
    call.for_each(inputs, [&](int input) HWY_ATTR { lay_out(input * product.sharers); });
    call.team.barrier();
  } else {
    for (int input = 0; input < inputs; ++input) lay_out(input * product.sharers);
  }
}

/// The sums of a block, whose rows are `stride` apart and padded to whole vectors. Each step of the epilogue is a short
/// loop over all of them, so that the core can work on many vectors at once.
struct BlockTotals {
  float* first;
  float* up;
  size_t stride;

  /// Calls `visit(place, piece)`.
  HWY_INLINE void for_each(const Block block, const auto& visit) const {
    for (int r = 0; r < block.rows; ++r)
      for_each_piece(block.outputs, [&](Piece piece) HWY_ATTR { visit(r * stride + piece.first, piece); });
  }
};

inline void add_biases(const Product& product, const CpuCall& call, const Block block, const BlockTotals totals) {
  const auto add = [&](const float* bias, float* sums) HWY_ATTR {
    if (bias == nullptr) return;
    const Numbers own(bias + static_cast<size_t>(block.expert) * product.outputs + block.first_output);
    totals.for_each(block, [&](size_t i, Piece piece)
                               HWY_ATTR { hn::Store(hn::Load(kFloats, sums + i) + own[piece], kFloats, sums + i); });
  };
  add(call.vector(product.projection.bias), totals.first);
  add(call.vector(product.up.bias), totals.up);
}

template <bool kMayLimit>
HWY_INLINE void apply_gating(const Gating gating, bool has_up, const Block block, const BlockTotals totals) {
  // Unlike Highway's Min, it keeps a NaN.
  const auto limited = [limit = splat(gating.limit)](Floats x)
                           HWY_ATTR { return kMayLimit ? hn::IfThenElse(x > limit, limit, x) : x; };
  totals.for_each(block, [&](size_t i, Piece /*piece*/) HWY_ATTR {
    Floats result = activate(gating.activation, limited(hn::Load(kFloats, totals.first + i)));
    if (has_up) {
      result *= splat(gating.up_offset) - limited(hn::Neg(limited(hn::Load(kFloats, totals.up + i))));
    }
    hn::Store(result, kFloats, totals.first + i);
  });
}

/// Calls `visit(row, piece, total)` for the block's part of a matrix that has a row for each pair.
template <DType kType>
HWY_INLINE void for_each_row(const void* matrix, size_t width, const PairOrder& order, const Block block,
                             const BlockTotals totals, const auto& visit) {
  const auto row_at = [&](int r) HWY_ATTR {
    const size_t first = order.pair_at(block.first_place + r) * width + block.first_output;
    return static_cast<const std::byte*>(matrix) + first * size_of(kType);
  };
  for (int r = 0; r < block.rows; ++r) {
    // The rows are too far apart for the hardware to guess the next.
    for (size_t i = 0; i < block.outputs * size_of(kType) && r + kFinishedRows < block.rows + block.later_rows;
         i += kCacheLine)
      prefetch_to_write(row_at(r + kFinishedRows) + i);
    const Numbers row(row_at(r), kType);
    for_each_piece(block.outputs,
                   [&](Piece piece) HWY_ATTR { visit(row, piece, totals.first + r * totals.stride + piece.first); });
  }
}

/// Writes a block of the output.
inline HWY_FLATTEN void finish(const Product& product, const CpuCall& call, const PairOrder& order, const Block block,
                               const BlockTotals totals) {
  add_biases(product, call, block, totals);
  const Gating gating = product.gating;
  if (gating.activation == Activation::silu && !std::isfinite(gating.limit)) {  // the usual one gets a plain loop
    apply_gating<false>({Activation::silu, gating.limit, gating.up_offset}, given(product.up.weight), block, totals);
  } else if (gating.activation != Activation::none || given(product.up.weight) || std::isfinite(gating.limit)) {
    apply_gating<true>(gating, given(product.up.weight), block, totals);
  }

  // Rows often lie a multiple of 4 KiB apart, and a load would then wait for the store to the row before.
  const size_t width = product.outputs;
  if (const float* residual = call.address<float>(product.residual); residual != nullptr) {
    for_each_row<DType::f32>(residual, width, order, block, totals,
                             [](Numbers row, Piece piece, float* total)
                                 HWY_ATTR { hn::Store(hn::Load(kFloats, total) + row[piece], kFloats, total); });
  }
  const auto store = [](Numbers row, Piece piece, float* total)
                         HWY_ATTR { row.store(piece, hn::Load(kFloats, total)); };
  const std::byte* out = product.out.at(call, 0);
  switch (product.out.type(call)) {
    case DType::f16: return for_each_row<DType::f16>(out, width, order, block, totals, store);
    case DType::bf16: return for_each_row<DType::bf16>(out, width, order, block, totals, store);
    default: return for_each_row<DType::f32>(out, width, order, block, totals, store);
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
