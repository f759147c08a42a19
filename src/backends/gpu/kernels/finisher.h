#pragma once

// How the linears for a few rows end.

#include "backends/gpu/kernels/linear.h"

namespace lanefold::gpu {

/// A thread's part of the epilogue, which is one output in every few rows. All that it must load comes early.
template <int kThreads>
class Finisher {
 public:
  /// Reads only weights. The block has these strips of each matrix, and `column_bits` count their outputs.
  DEVICE Finisher(const LinearArguments& a, int first_strip, int strips, int column_bits)
      : a_(a),
        column_(thread_index() & ((1 << column_bits) - 1)),
        output_(first_strip * kTileSide + static_cast<int>(column_)),
        row_(static_cast<int>(column_) < strips * kTileSide && output_ < a.outputs ? thread_index() >> column_bits
                                                                                   : a.rows),
        row_step_(kThreads >> column_bits),
        index_(settled(row_ * a.outputs + output_)) {
    if (row_ >= a.rows) return;
    const auto load = [&](const float* array, float if_null) { return array != nullptr ? array[output_] : if_null; };
    const auto& [scales, bias, up_scales, up_bias] = a.first_factors;
    epilogue_ = {load(scales, 1), load(bias, 0), load(up_scales, 1), load(up_bias, 0)};
  }

  DEVICE void load_residual() {
    if (a_.residual != nullptr && row_ < a_.rows) residual_ = a_.residual[index_];
  }

  /// `product(row, matrix, column)` counts columns from the block's first.
  template <class ProductAt>
  DEVICE void finish(ProductAt product) {
    NO_UNROLL
    for (; row_ < a_.rows; row_ += row_step_, index_ += row_step_ * a_.outputs, load_residual()) {
      const float up = a_.up != nullptr ? product(row_, 1, column_) : 0;
      a_.out.store(index_, residual_ + epilogue_(a_.gating, a_.up != nullptr, product(row_, 0, column_), up));
    }
  }

 private:
  const LinearArguments& a_;
  unsigned column_;
  int output_;
  int row_;
  int row_step_;
  int index_;  // of the output
  Epilogue epilogue_{};
  float residual_ = 0;
};

}  // namespace lanefold::gpu
