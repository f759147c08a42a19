#pragma once

// What all linear kernels share. Weights are the left operand and tokens the right, and every kernel for 16-bit
// weights adds a strip's tiles in order into one sum, so all of them give the same bits. Narrow matrices are the
// exception, and have kernels of their own.

#include "backends/gpu/kernels/norm_row.h"
#include "backends/gpu/kernels/quantized_matrix.h"

namespace lanefold::gpu {

/// Rows that one block multiplies by one expert's matrices.
struct RowTile {
  int first = 0;
  int count = 0;
  int expert = 0;
};

/// The inputs of an ExpertLinear, sorted by expert. See grouped.h.
struct SortedRows {
  const void* in = nullptr;
  int rows = 0;
  const RowTile* tiles = nullptr;  // the last few may be empty
  int tile_count = 0;
  const int* pairs = nullptr;  // each one's row of the output
};

inline FusedLinear linear_of(const ExpertLinear& op) {
  return {.in = op.in, .projection = op.projection, .up = op.up, .out = op.out};
}

/// What a kernel is asked to compute.
struct Product : FusedLinear {
  Product(const FusedLinear& op) : FusedLinear(op), gating{op.activation} {}
  Product(const ExpertLinear& op) : FusedLinear(linear_of(op)), gating(op.gating) {}

  Gating gating;
  SortedRows sorted;
};

/// Each is null, or has a number for each output.
struct OutputFactors {
  const float* scales = nullptr;  // the row scales of a quantised matrix
  const float* bias = nullptr;
  const float* up_scales = nullptr;
  const float* up_bias = nullptr;
};

/// The part of a product that one block of a kernel for many rows takes.
struct BlockTile : RowTile {
  int first_strip = 0;
};

struct LinearArguments {
  const void* in;
  NormArguments norm;
  const uint16_t* weight;
  const uint16_t* up;        // null unless gated
  size_t expert_strides[2];  // of those two, in bytes
  OutputFactors first_factors;
  const float* residual;
  Destination out;
  Gating gating;
  int rows;
  int inputs;
  int outputs;
  SortedRows sorted;

  LANEFOLD_PORTABLE int depth() const { return round_up(inputs, kDepthUnit); }
  /// A gated linear's strips alternate between its two matrices, so that a block holds both factors of an output.
  LANEFOLD_PORTABLE int strips() const { return divide_up(outputs, kTileSide) * (up != nullptr ? 2 : 1); }

  DEVICE size_t expert_offset(bool of_up, int expert) const {
    return expert * (of_up ? expert_strides[1] : expert_strides[0]);
  }
  DEVICE const uint16_t* matrix(bool of_up, int expert) const {
    return (of_up ? up : weight) + expert_offset(of_up, expert) / sizeof(uint16_t);  // NOLINT(*-sizeof-expression)
  }

  /// Beyond the last strip it gives the last, whose second result nobody stores.
  DEVICE const uint16_t* strip(int index, int expert = 0) const {
    index = std::min(index, strips() - 1);
    return matrix(up != nullptr && index % 2 == 1, expert) +
           static_cast<size_t>(up != nullptr ? index / 2 : index) * kTileSide * depth();
  }

  DEVICE OutputFactors factors(int expert) const {
    const auto moved = [](const float* array, size_t count) { return array != nullptr ? array + count : nullptr; };
    const OutputFactors& first = first_factors;
    return {moved(first.scales, expert_offset(false, expert) / sizeof(float)), moved(first.bias, expert * outputs),
            moved(first.up_scales, expert_offset(true, expert) / sizeof(float)),
            moved(first.up_bias, expert * outputs)};
  }

  /// Blocks that run together share what is larger than the cache: the weights, or with experts the input.
  Grid grid(int tokens, int block_strips) const {
    const int strip_blocks = divide_up(strips(), block_strips);
    return sorted.tiles != nullptr ? Grid{strip_blocks, sorted.tile_count}
                                   : Grid{divide_up(rows, tokens), strip_blocks};
  }

  /// For a block of that grid. With experts it awaits the inputs, and the tile may be empty.
  DEVICE BlockTile tile(int tokens, int block_strips) const {
    if (sorted.tiles == nullptr) {
      return {{block_x() * tokens, std::min(rows - block_x() * tokens, tokens)}, block_y() * block_strips};
    }
    await_inputs();
    return {sorted.tiles[block_y()], block_x() * block_strips};
  }
};

inline LinearArguments arguments_of(const Call& call, const Product& op) {
  const PackedWeight matrices[] = {call.matrix(op.projection.weight), call.matrix(op.up.weight)};
  const bool sorted = op.sorted.in != nullptr;
  return {.in = sorted ? op.sorted.in : call.address(op.in),
          .norm = arguments_of(call, op.norm),
          .weight = reinterpret_cast<const uint16_t*>(matrices[0].data),
          .up = reinterpret_cast<const uint16_t*>(matrices[1].data),
          .expert_strides = {matrices[0].expert_stride, matrices[1].expert_stride},
          .first_factors = {.bias = call.vector(op.projection.bias), .up_bias = call.vector(op.up.bias)},
          .residual = call.address<float>(op.residual),
          .out = destination(call, op.out),
          .gating = op.gating,
          .rows = sorted ? op.sorted.rows : call.rows,
          .inputs = (*call.program)[op.projection.weight].columns,
          .outputs = (*call.program)[op.projection.weight].rows(),
          .sorted = op.sorted};
}

/// What becomes of one output's product, and of its partner's if the linear is gated, before the residual is added.
struct Epilogue {
  float scale;
  float bias;
  float up_scale;
  float up_bias;

  DEVICE float operator()(const Gating& gating, bool gated, float product, float up) const {
    const auto limited = [&](float x) { return x > gating.limit ? gating.limit : x; };  // which keeps a NaN
    const float activated = apply(gating.activation, limited(fmaf(product, scale, bias)));
    return gated ? activated * (gating.up_offset - limited(-limited(fmaf(up, up_scale, up_bias)))) : activated;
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

/// What the loop over a block's products would branch on.
struct EpilogueKind {
  Gating gating;
  bool gated;
  bool aligned;
  DType out;

  DEVICE static EpilogueKind of(const LinearArguments& a) {
    return {a.gating, a.up != nullptr, a.outputs % 4 == 0, a.out.type};
  }
};

/// Applies the epilogue to a block's products, and stores them. The first kThreads threads call this.
/// `products(token, place)` gives four of them, where `place` counts rows from the block's first strip.
template <int kThreads, int kStrips, int kBatch, class ProductsAt>
DEVICE void finish_products(const LinearArguments& a, const EpilogueKind& kind, const BlockTile& tile,
                            ProductsAt products) {
  constexpr int kQuads = kStrips * kTileSide / 4;
  static_assert(kThreads % kQuads == 0, "a thread keeps to the same four outputs");
  const int shift = kind.gated ? 1 : 0;  // gating halves the outputs
  const int row_quads = kQuads >> shift;
  const int count = tile.count * row_quads;
  const int column = (thread_index() & (row_quads - 1)) * 4;
  const int output = (tile.first_strip >> shift) * kTileSide + column;
  const int place = (column / kTileSide << shift) * kTileSide + column % kTileSide;
  const OutputQuad quad{a.outputs - output, kind.aligned};
  if (quad.room <= 0 || thread_index() >= count) return;

  const OutputFactors factors = a.factors(tile.expert);
  const Quad scale = quad.load(factors.scales, output, 1);
  const Quad bias = quad.load(factors.bias, output);
  const Quad up_scale = quad.load(factors.up_scales, output, 1);
  const Quad up_bias = quad.load(factors.up_bias, output);
  const auto token_of = [&](int i) { return (i << shift) / kQuads; };
  const auto index_of = [&](int row) { return static_cast<size_t>(row) * a.outputs + output; };
  struct Target {
    int row;
    Quad residual;
  };
  const auto find_target = [&](int i) {  // sorted rows have no residual
    const int row = tile.first + token_of(i);
    return Target{a.sorted.pairs != nullptr ? a.sorted.pairs[row] : row, quad.load(a.residual, index_of(row))};
  };
  for_each_loaded<kThreads, kBatch>(count, find_target, [&](int i, const Target& target) {
    Quad result = target.residual;
    const Quad sums = products(token_of(i), place);
    const Quad up = products(token_of(i), place + shift * kTileSide);
    UNROLL
    for (int j = 0; j < 4; ++j) {
      result.at[j] += Epilogue{scale.at[j], bias.at[j], up_scale.at[j], up_bias.at[j]}(kind.gating, kind.gated,
                                                                                       sums.at[j], up.at[j]);
    }
    quad.store({a.out.data, kind.out}, index_of(target.row), result);
  });
}

/// Adds a segment's sums to the totals, and starts the next.
template <int kTiles>
DEVICE void end_segment(Sums (&sums)[kTiles], Sums (&totals)[kTiles]) {
  UNROLL
  for (int t = 0; t < kTiles; ++t) {
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) totals[t].at[i] += sums[t].at[i];
    sums[t] = {};
  }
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
  template <int kThreads, int kBatch = (kTokens > 16 ? 4 : 1)>
  DEVICE void finish(const LinearArguments& a, const BlockTile& tile) const {
    const auto at = [&](int token, int place) { return quad(token, place); };
    const EpilogueKind kind = EpilogueKind::of(a);
    // A block that has a multiprocessor to itself leaves the matrix units idle meanwhile. It asks for a large batch,
    // and gets loops with no branches for the two usual kinds.
    if constexpr (kBatch > 4) {
      const bool usual = kind.aligned && kind.gating.limit == kInfinity && kind.gating.up_offset == 0;
      if (usual && !kind.gated && kind.gating.activation == Activation::none && kind.out == DType::f32) {
        return finish_products<kThreads, kStrips, kBatch>(a, {{}, false, true, DType::f32}, tile, at);
      }
      if (usual && kind.gated && kind.gating.activation == Activation::silu) {
        return finish_products<kThreads, kStrips, kBatch / 2>(a, {{Activation::silu}, true, true, kind.out}, tile, at);
      }
    }
    finish_products<kThreads, kStrips, std::min(kBatch, 4)>(a, kind, tile, at);
  }
};

/// How the op's matrices are held. It does not depend on the bucket, since a weight is packed once.
inline const Layout* layout_for(const Site& site, const FusedLinear& op) {
  const auto fits = [&](WeightId id) { return fits_slabs((*site.program)[id], given(op.up.weight) ? 1 : kMaxBands); };
  return std::ranges::all_of(op.operands().matrices, fits) ? &kSlabStrips : &kFragmentStrips;
}

/// A matrix such as a router's has too few strips to keep a device busy. So its inputs are cut into segments, each of
/// which is summed from zero, and the sums are added in order.
struct Narrow {
  static constexpr int kMostOutputs = 512;
  static constexpr int kLeastInputs = 1024;
  static constexpr int kSegments = 16;

  static bool describes(const Site& site, const FusedLinear& op) {
    const Weight& weight = (*site.program)[op.projection.weight];
    return weight.rows() <= kMostOutputs && weight.columns >= kLeastInputs && weight.experts() == 1 &&
           !given(op.up.weight) && layout_for(site, op) == &kFragmentStrips;
  }
  static bool describes(const Site& site, const Linear& op) { return !op.is_half && describes(site, as_fused(op)); }
  static bool describes(const Site& site, const BitLinear& op) { return describes(site, as_fused(op)); }
  LANEFOLD_PORTABLE static int segment_columns(int inputs) {
    return round_up(divide_up(inputs, kSegments), kDepthUnit);
  }
};

/// Makes a kernel serve any linear op. `Kernel` takes a FusedLinear, and need not check its input width or its formats.
template <class Kernel>
struct AnyLinear : Kernel {
  static bool accepts(const auto& op, const Site& site) {
    const FusedLinear fused = as_fused(op);
    return has_whole_chunks(site, fused.projection.weight) && layout_for(site, fused) == Kernel::kLayout &&
           Narrow::describes(site, op) == std::is_base_of_v<Narrow, Kernel> && Kernel::accepts(fused, site);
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
