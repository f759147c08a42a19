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
        output_(first_strip * kTileSide + column_),
        row_(column_ < strips * kTileSide && output_ < a.outputs ? thread_index() >> column_bits : a.rows),
        row_step_(kThreads >> column_bits),
        epilogue_{load(a.first_factors.scales, 0, 1), load(a.first_factors.bias), load(a.first_factors.up_scales, 0, 1),
                  load(a.first_factors.up_bias)} {}

  DEVICE void load_residual() { residual_ = load(a_.residual, row_); }

  /// `product(row, matrix, column)` counts columns from the block's first.
  template <class ProductAt>
  DEVICE void finish(ProductAt product) {
    NO_UNROLL
    for (; row_ < a_.rows; row_ += row_step_, load_residual()) {
      const float up = a_.up != nullptr ? product(row_, 1, column_) : 0;
      a_.out.store(index(row_), residual_ + epilogue_(a_.gating, a_.up != nullptr, product(row_, 0, column_), up));
    }
  }

 private:
  DEVICE int index(int row) const { return row * a_.outputs + output_; }
  DEVICE float load(const float* array, int row = 0, float if_null = 0) const {
    return array != nullptr && row_ < a_.rows ? array[index(row)] : if_null;
  }

  const LinearArguments& a_;
  int column_;
  int output_;
  int row_;
  int row_step_;
  Epilogue epilogue_;
  float residual_ = 0;
};

}  // namespace lanefold::gpu
