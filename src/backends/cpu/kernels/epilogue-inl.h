// What comes before and after the products of any linear.
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_EPILOGUE_INL_H
#undef LANEFOLD_CPU_EPILOGUE_INL_H
#else
#define LANEFOLD_CPU_EPILOGUE_INL_H
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Some places of one group, and some outputs. It starts at a panel's first output.
struct Block {
  int expert;
  int first_place;
  int rows;
  int first_output;
  int outputs;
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

/// Unlike Highway's Min, it keeps a NaN.
HWY_INLINE Floats at_most(Floats x, Floats limit) { return hn::IfThenElse(x > limit, limit, x); }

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

HWY_INLINE void apply_gating(const Gating gating, bool has_up, const Block block, const BlockTotals totals) {
  const Floats limit = splat(gating.limit);
  totals.for_each(block, [&](size_t i, Piece /*piece*/) HWY_ATTR {
    Floats result = activate(gating.activation, at_most(hn::Load(kFloats, totals.first + i), limit));
    if (has_up) {
      result *= splat(gating.up_offset) - at_most(hn::Neg(at_most(hn::Load(kFloats, totals.up + i), limit)), limit);
    }
    hn::Store(result, kFloats, totals.first + i);
  });
}

/// Writes a block of the output.
inline HWY_FLATTEN void finish(const Product& product, const CpuCall& call, const PairOrder& order, const Block block,
                               const BlockTotals totals) {
  add_biases(product, call, block, totals);
  const Gating gating = product.gating;
  if (gating.activation == Activation::silu) {  // the usual one gets a loop with no switch
    apply_gating({Activation::silu, gating.limit, gating.up_offset}, given(product.up.weight), block, totals);
  } else if (gating.activation != Activation::none || given(product.up.weight) || std::isfinite(gating.limit)) {
    apply_gating(gating, given(product.up.weight), block, totals);
  }

  constexpr int kRowsAhead = 8;
  const size_t width = product.outputs;
  const DType type = product.out.type(call);
  const std::byte* out = product.out.at(call, 0);
  const float* residual = call.address<float>(product.residual);
  const auto first_of = [&](int r)
                            HWY_ATTR { return order.pair_at(block.first_place + r) * width + block.first_output; };
  for (int r = 0; r < block.rows; ++r) {
    // The rows are too far apart for the hardware to guess the next.
    for (int i = 0; i < block.outputs && r + kRowsAhead < block.rows; i += kCacheLine / sizeof(float)) {
      hwy::Prefetch(out + (first_of(r + kRowsAhead) + i) * size_of(type));
      if (residual != nullptr) hwy::Prefetch(residual + first_of(r + kRowsAhead) + i);
    }
    const size_t first = first_of(r);
    for_each_piece(block.outputs, [&](Piece piece) HWY_ATTR {
      Floats result = hn::Load(kFloats, totals.first + r * totals.stride + piece.first);
      if (residual != nullptr) result += Numbers(residual + first)[piece];
      (Numbers(out, type) + first).store(piece, result);
    });
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
