#pragma once

// The prologues of a linear, on one row. The kernels that stand alone and those that fold them in all use this, so
// their bits agree.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

constexpr int kNormThreads = 128;
using NormReducer = BlockReducer<512>;  // the largest block that has a prologue

struct NormArguments {
  const float* weight;  // null for no norm
  float epsilon;
  float offset;
};

inline NormArguments arguments_of(const Call& call, const Norm& norm) {
  return {call.vector(norm.weight), norm.epsilon, norm.offset};
}

/// Brings the weight into the cache while the kernel before is still running.
DEVICE void prefetch_norm(const NormArguments& norm, int width) {
  for (int i = thread_index() * 32; i < width; i += kNormThreads * 32) prefetch(norm.weight + i);
}

/// A row after its norm, if it has one, for a whole block of kThreads. `width` is a multiple of 4. However many threads
/// there are, the first kNormThreads add up the squares: thread t those of the quads t, t + 128, ...
template <int kThreads = kNormThreads>
class NormedRow {
 public:
  DEVICE NormedRow(const float* x, int width, const NormArguments& norm, NormReducer& reducer)
      : x_(x), quads_(width / 4), norm_(norm) {
    if (norm.weight == nullptr) return;
    float squares = 0;
    for_each_loaded<kNormThreads, 8>(
        thread_index() < kNormThreads ? quads_ : 0, [&](int i) { return load_quad(x + 4 * i); },
        [&](int, const Quad& quad) {
          UNROLL
          for (const float number : quad.at) squares = fmaf(number, number, squares);
        });
    scale_ = 1 / sqrtf(reducer.reduce<kNormThreads>(squares, Sum()) / static_cast<float>(width) + norm.epsilon);
  }

  /// Writes to `out` from `first` on.
  DEVICE void store(Destination out, size_t first) const {
    for_each_quad([&](int i, const Quad& quad) { out.store(first + 4 * i, quad); });
  }

  /// The same, after QuantizeRows.
  DEVICE void store_quantized(NormReducer& reducer, Destination out, size_t first) const {
    float largest = kLeastRowMagnitude;
    for_each_quad([&](int, const Quad& quad) {
      UNROLL
      for (const float number : quad.at) largest = fmaxf(largest, fabsf(number));
    });
    const float factor = 127 / reducer.reduce<kThreads>(largest, Max());
    const float step = 1 / factor;
    for_each_quad([&](int i, Quad quad) {
      UNROLL
      for (float& number : quad.at) number = rintf(number * factor) * step;
      out.store(first + 4 * i, quad);
    });
  }

 private:
  template <class Use>
  DEVICE void for_each_quad(Use use) const {
    struct Inputs {
      Quad x;
      Quad weight;
    };
    const bool norms = norm_.weight != nullptr;
    for_each_loaded<kThreads, divide_up(1024, kThreads)>(
        quads_, [&](int i) { return Inputs{load_quad(x_ + 4 * i), load_quad((norms ? norm_.weight : x_) + 4 * i)}; },
        [&](int i, Inputs in) {
          UNROLL
          for (int j = 0; j < 4; ++j) in.x.at[j] = in.x.at[j] * scale_ * (norms ? in.weight.at[j] + norm_.offset : 1);
          use(i, in.x);
        });
  }

  const float* x_;
  int quads_;
  NormArguments norm_;
  float scale_ = 1;
};

}  // namespace lanefold::gpu
