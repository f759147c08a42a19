#pragma once

// The RMS norm of one row. The norm kernels and the linear that folds a norm in all call this, so their bits agree.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

constexpr int kNormThreads = 128;
using NormReducer = BlockReducer<kNormThreads>;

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

/// Writes to `out` from `first` on. `width` is a multiple of 4, and thread t handles the quads t, t + 128, ...
DEVICE void norm_row(const float* x, int width, const NormArguments& norm, NormReducer& reducer, Destination out,
                     size_t first) {
  float squares = 0;
  for_each_loaded<kNormThreads, 8>(
      width / 4, [&](int i) { return load_quad(x + 4 * i); },
      [&](int, const Quad& quad) {
        UNROLL
        for (const float number : quad.at) squares = fmaf(number, number, squares);
      });
  const float scale = 1 / sqrtf(reducer.reduce(squares, Sum()) / static_cast<float>(width) + norm.epsilon);

  struct Inputs {
    Quad x;
    Quad weight;
  };
  for_each_loaded<kNormThreads, 8>(
      width / 4, [&](int i) { return Inputs{load_quad(x + 4 * i), load_quad(norm.weight + 4 * i)}; },
      [&](int i, Inputs in) {
        UNROLL
        for (int j = 0; j < 4; ++j) in.x.at[j] = in.x.at[j] * scale * (in.weight.at[j] + norm.offset);
        out.store(first + 4 * i, in.x);
      });
}

}  // namespace lanefold::gpu
