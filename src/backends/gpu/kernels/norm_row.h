#pragma once

// The prologues of a linear, on one row. The kernels that stand alone and those that fold them in all use this, so
// their bits agree.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// Whatever a block's size, a row's squares are added up as if by this many threads, which take its quads in turn.
constexpr int kNormAdders = 512;
constexpr int kNormGroups = kNormAdders / kGroupLanes;

struct NormArguments {
  const float* weight;  // null for no norm
  float epsilon;
  float offset;
};

inline NormArguments arguments_of(const Call& call, const Norm& norm) {
  return {call.vector(norm.weight), norm.epsilon, norm.offset};
}

/// Shared memory. A barrier must lie between two rows that use it.
struct NormPartials {
  float squares[kNormGroups];
  float largest[kNormGroups];
};

/// A norm, if there is one, and then BitNet's rounding, if asked for, by a whole block of kThreads. The start of a row
/// stays in registers between the two passes, which for most rows is all of it.
template <int kThreads>
class RowPrologue {
 public:
  /// Reads only weights, so it may precede await_inputs(). `width` is a multiple of 4.
  DEVICE RowPrologue(const NormArguments& norm, int width, bool quantizes)
      : norm_(norm), width_(width), per_number_(settled(1 / static_cast<float>(width))), quantizes_(quantizes) {
    UNROLL
    for (int j = 0; j < kHeld; ++j) weights_[j] = load(norm.weight, j);
  }

  DEVICE bool does_anything() const { return quantizes_ || norm_.weight != nullptr; }

  /// Writes to `out` from `first` on.
  DEVICE void apply(const float* x, NormPartials& partials, Destination out, size_t first) const {
    Quad held[kHeld];
    UNROLL
    for (int j = 0; j < kHeld; ++j) {
      if (column(j) < width_) held[j] = load_quad(x + column(j));
    }
    float squares[kAdders] = {};
    float largest = 0;
    const auto measure = [&](float& sum, const Quad& quad, const Quad& weight) {
      const Quad product = weighted(quad, weight);
      UNROLL
      for (int i = 0; i < 4; ++i) {
        sum = fmaf(quad.at[i], quad.at[i], sum);
        largest = fmaxf(largest, fabsf(product.at[i]));
      }
      return product;
    };
    UNROLL
    for (int j = 0; j < kHeld; ++j) {
      if (column(j) >= width_) break;
      held[j] = measure(squares[j % kAdders], held[j], weights_[j]);
    }
    NO_UNROLL
    for (int turn = kHeld; column(turn) < width_; turn += kAdders) {
      UNROLL
      for (int j = 0; j < kAdders; ++j) measure(squares[j], load(x, turn + j), load(norm_.weight, turn + j));
    }

    const Factors factors = pool(squares, largest, partials);
    const auto store = [&](int turn, Quad quad) {
      UNROLL
      for (float& number : quad.at) number *= factors.scale;
      if (quantizes_) {
        UNROLL
        for (float& number : quad.at) number = rintf(number * factors.to_codes) * factors.from_codes;
      }
      out.store(first + column(turn), quad);
    };
    UNROLL
    for (int j = 0; j < kHeld; ++j) {
      if (column(j) >= width_) return;
      store(j, held[j]);
    }
    NO_UNROLL
    for (int turn = kHeld; column(turn) < width_; ++turn)
      store(turn, weighted(load(x, turn), load(norm_.weight, turn)));
  }

 private:
  static constexpr int kAdders = kNormAdders / kThreads;  // that one thread stands for
  static constexpr int kHeld = kAdders > 1 ? 8 : 3;       // quads; more would make the linears spill

  struct Factors {
    float scale = 1;
    float to_codes = 1;
    float from_codes = 1;
  };

  DEVICE static int column(int turn) { return 4 * (turn * kThreads + thread_index()); }

  DEVICE Quad load(const float* row, int turn) const {
    return row != nullptr && column(turn) < width_ ? load_quad(row + column(turn)) : Quad{};
  }

  DEVICE Quad weighted(Quad quad, const Quad& weight) const {
    const float offset = norm_.weight != nullptr ? norm_.offset : 1;
    UNROLL
    for (int i = 0; i < 4; ++i) quad.at[i] *= weight.at[i] + offset;
    return quad;
  }

  /// Rounding keeps the order of numbers, so the largest can be found before the norm's scale is known.
  DEVICE Factors pool(const float (&squares)[kAdders], float largest, NormPartials& partials) const {
    if (quantizes_) largest = across_lanes(largest, Max());
    UNROLL
    for (int j = 0; j < kAdders; ++j) {
      const unsigned adder = j * kThreads + thread_index();
      const float sum = across_lanes(squares[j], Sum());
      if (adder % kGroupLanes != 0) continue;
      partials.squares[adder / kGroupLanes] = sum;
      partials.largest[adder / kGroupLanes] = largest;
    }
    sync_block();
    const float total = across_lanes<kNormGroups>(partials.squares[thread_index() & (kNormGroups - 1)], Sum());
    Factors factors;
    if (norm_.weight != nullptr) factors.scale = fast_reciprocal_root(fmaf(total, per_number_, norm_.epsilon));
    if (quantizes_) {
      largest = across_lanes<kNormGroups>(partials.largest[thread_index() & (kNormGroups - 1)], Max());
      factors.to_codes = 127 / fmaxf(largest * factors.scale, kLeastRowMagnitude);
      factors.from_codes = fast_divide(1, factors.to_codes);
    }
    return factors;
  }

  NormArguments norm_;
  int width_;
  float per_number_;
  bool quantizes_;
  Quad weights_[kHeld];
};

}  // namespace lanefold::gpu
