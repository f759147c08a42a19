#pragma once

// What all linear kernels share. Weights are the left operand and tokens the right, and every kernel for 16-bit
// weights adds a strip's tiles in order into one sum, so all of them give the same bits.

#include "backends/gpu/kernels/norm_row.h"
#include "backends/gpu/kernels/quantized_matrix.h"

namespace lanefold::gpu {

struct LinearArguments {
  const void* in;
  NormArguments norm;
  const uint16_t* weight;
  const uint16_t* up;  // null unless gated
  const float* bias;
  const float* up_bias;
  const float* residual;
  Destination out;
  Activation activation;
  int rows;
  int inputs;
  int outputs;
  const float* row_scales = nullptr;  // of a quantised matrix, if it has them
  const float* up_row_scales = nullptr;

  LANEFOLD_PORTABLE int depth() const { return round_up(inputs, kDepthUnit); }
  /// A gated linear's strips alternate between its two matrices, so that a block holds both factors of an output.
  LANEFOLD_PORTABLE int strips() const { return divide_up(outputs, kTileSide) * (up != nullptr ? 2 : 1); }

  /// Beyond the last strip it gives the last, whose second result nobody stores.
  DEVICE const uint16_t* strip(int index) const {
    index = std::min(index, strips() - 1);
    const uint16_t* matrix = up != nullptr && index % 2 == 1 ? up : weight;
    return matrix + static_cast<size_t>(up != nullptr ? index / 2 : index) * kTileSide * depth();
  }
};

inline LinearArguments arguments_of(const Call& call, const FusedLinear& op) {
  const auto matrix = [&](WeightId id) { return reinterpret_cast<const uint16_t*>(call.matrix(id).data); };
  return {.in = call.address(op.in),
          .norm = arguments_of(call, op.norm),
          .weight = matrix(op.projection.weight),
          .up = matrix(op.up.weight),
          .bias = call.vector(op.projection.bias),
          .up_bias = call.vector(op.up.bias),
          .residual = call.address<float>(op.residual),
          .out = destination(call, op.out),
          .activation = op.activation,
          .rows = call.rows,
          .inputs = width_of(call, op.in),
          .outputs = width_of(call, op.out)};
}

/// What becomes of one output's product, and of its partner's if the linear is gated, before the residual is added.
struct Epilogue {
  float scale;
  float bias;
  float up_scale;
  float up_bias;

  DEVICE float operator()(const LinearArguments& a, float product, float up) const {
    return apply(a.activation, fmaf(product, scale, bias)) * (a.up != nullptr ? fmaf(up, up_scale, up_bias) : 1);
  }
};

/// Four neighbouring outputs, which a vocabulary of odd size leaves unaligned and may cut short.
struct OutputQuad {
  int room;
  bool aligned;

  DEVICE Quad load(const float* array, size_t index, float if_null = 0) const {
    Quad quad{{if_null, if_null, if_null, if_null}};
    if (array == nullptr) return quad;
    if (aligned) return load_quad(array + index);
    UNROLL
    for (int j = 0; j < 4; ++j) quad.at[j] = j < room ? array[index + j] : 0;
    return quad;
  }

  DEVICE void store(const Destination& out, size_t index, const Quad& quad) const {
    if (aligned) return out.store(index, quad);
    UNROLL
    for (int j = 0; j < 4; ++j) {
      if (j < room) out.store(index + j, quad.at[j]);
    }
  }
};

/// Applies the epilogue to a block's products, and stores them. The first kThreads threads call this.
/// `products(token, place)` gives four of them, where `place` counts rows from the block's first strip.
template <int kThreads, int kStrips, int kTokens, class ProductsAt>
DEVICE void finish_products(const LinearArguments& a, int first_strip, int first_row, ProductsAt products) {
  constexpr int kQuads = kStrips * kTileSide / 4;
  static_assert(kThreads % kQuads == 0, "a thread keeps to the same four outputs");
  const int shift = a.up != nullptr ? 1 : 0;  // gating halves the outputs
  const int row_quads = kQuads >> shift;
  const int count = std::min(a.rows - first_row, int{kTokens}) * row_quads;
  const int column = (thread_index() & (row_quads - 1)) * 4;
  const int output = (first_strip >> shift) * kTileSide + column;
  const int place = (column / kTileSide << shift) * kTileSide + column % kTileSide;
  const OutputQuad quad{a.outputs - output, a.outputs % 4 == 0};
  if (quad.room <= 0 || thread_index() >= count) return;

  const Quad scale = quad.load(a.row_scales, output, 1);
  const Quad bias = quad.load(a.bias, output);
  const Quad up_scale = quad.load(a.up_row_scales, output, 1);
  const Quad up_bias = quad.load(a.up_bias, output);
  const auto token_of = [&](int i) { return (i << shift) / kQuads; };
  const auto index_of = [&](int i) { return static_cast<size_t>(first_row + token_of(i)) * a.outputs + output; };
  for_each_loaded<kThreads, (kTokens > 16 ? 4 : 1)>(
      count, [&](int i) { return quad.load(a.residual, index_of(i)); },
      [&](int i, Quad result) {
        const Quad sums = products(token_of(i), place);
        const Quad up = products(token_of(i), place + shift * kTileSide);
        UNROLL
        for (int j = 0; j < 4; ++j) {
          result.at[j] += Epilogue{scale.at[j], bias.at[j], up_scale.at[j], up_bias.at[j]}(a, sums.at[j], up.at[j]);
        }
        quad.store(a.out, index_of(i), result);
      });
}

/// A block's products, in shared memory. Passing through here lets the epilogue store whole lines whatever the
/// fragments' layout, and exist once, as a loop.
template <int kStrips, int kTokens>
struct alignas(16) Products {
  static constexpr int kPitch = kStrips * kTileSide + 4;  // the 4 spreads a fragment's tokens over the banks
  float numbers[kTokens][kPitch];

  DEVICE void put(const Sums& sums, int strip, int first_token) {
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
      const int token = first_token + sum_column(i);
      if (kTokens % kTileSide == 0 || token < kTokens) numbers[token][strip * kTileSide + sum_row(i)] = sums.at[i];
    }
  }

  DEVICE Quad quad(int token, int place) const { return load_quad(&numbers[token][place]); }

  /// Once every put() is visible.
  template <int kThreads>
  DEVICE void finish(const LinearArguments& a, int first_strip, int first_row) const {
    finish_products<kThreads, kStrips, kTokens>(a, first_strip, first_row,
                                                [&](int token, int place) { return quad(token, place); });
  }
};

/// How the op's matrices are held. It does not depend on the bucket, since a weight is packed once.
inline const Layout* layout_for(const Site& site, const FusedLinear& op) {
  const auto fits = [&](WeightId id) { return fits_slabs((*site.program)[id], given(op.up.weight) ? 1 : kMaxBands); };
  return std::ranges::all_of(op.operands().matrices, fits) ? &kSlabStrips : &kFragmentStrips;
}

/// Makes a kernel serve any linear op. `Kernel` takes a FusedLinear, and need not check its input width or its formats.
template <class Kernel>
struct AnyLinear : Kernel {
  static bool accepts(const auto& op, const Site& site) {
    const FusedLinear fused = as_fused(op);
    return has_whole_chunks(site, fused.projection.weight) && layout_for(site, fused) == Kernel::kLayout &&
           Kernel::accepts(fused, site);
  }
  static size_t scratch_bytes(const auto& op, const Site& site)
    requires requires { Kernel::scratch_bytes(as_fused(op), site); }
  {
    return Kernel::scratch_bytes(as_fused(op), site);
  }
  static void launch(const auto& op, const GpuCall& call) { Kernel::launch(as_fused(op), call); }
};

template <class... Kernels>
std::vector<Port> linear_ports() {
  return {gpu_port<FusedLinear, AnyLinear<Kernels>>()..., gpu_port<Linear, AnyLinear<Kernels>>()...};
}

}  // namespace lanefold::gpu
