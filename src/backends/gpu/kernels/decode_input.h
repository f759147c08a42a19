#pragma once

#include "backends/gpu/kernels/linear.h"

namespace lanefold::gpu {

/// Every block norms every row again, which more rows than this would not repay.
constexpr int kMaxNormedRows = 2;

/// A linear's whole input in shared memory, after its prologue. Rows past the last repeat it, to fill a fragment.
class InputRows {
 public:
  static size_t bytes(int rows, int inputs) { return sizeof(uint16_t) * rows * pitch_for(inputs); }

  DEVICE InputRows(void* memory, const LinearArguments& a)
      : numbers_(static_cast<uint16_t*>(memory)), rows_(a.rows), pitch_(pitch_for(a.inputs)) {}

  DEVICE uint16_t* at(int row, int column) const { return numbers_ + std::min(row, rows_ - 1) * pitch_ + column; }

  /// For a whole block of kThreads. It waits for all earlier copies too.
  template <int kThreads>
  DEVICE void load(const LinearArguments& a, DType type, const RowPrologue<kThreads>& prologue,
                   NormPartials& partials) const {
    const auto load_row = [&](int row) INLINED {
      if (prologue.does_anything()) {
        if (row > 0) sync_block();
        prologue.apply(static_cast<const float*>(a.in) + row * a.inputs, partials, {numbers_ + row * pitch_, type}, 0);
      }
      copy_row<kThreads>(a, row, (prologue.does_anything() ? a.inputs : 0) + thread_index() * 8);
    };
    load_row(0);  // apart, or the compiler would put all that the loop needs ahead of the first read
    NO_UNROLL
    for (int row = 1; row < rows_; ++row) load_row(row);
    await_rows();
  }

  /// Starts copying several rows with no prologue.
  template <int kThreads>
  DEVICE void copy_by_waves(const LinearArguments& a) const {
    NO_UNROLL
    for (int row = wave_index(); row < rows_; row += kThreads / kWaveLanes)
      copy_row<kWaveLanes>(a, row, lane_index() * 8);
  }

  DEVICE static void await_rows() {
    commit_copies();
    await_copies<0>();
    sync_block();
  }

 private:
  template <int kCopiers>
  DEVICE void copy_row(const LinearArguments& a, int row, int first_column) const {
    NO_UNROLL
    for (int column = first_column; column < a.depth(); column += kCopiers * 8) {
      const bool present = column < a.inputs;
      copy_async(numbers_ + row * pitch_ + column,
                 static_cast<const uint16_t*>(a.in) + (present ? row * a.inputs + column : 0), present);
    }
  }

  LANEFOLD_PORTABLE static int pitch_for(int inputs) { return round_up(inputs, kDepthUnit) + 8; }  // 8 shifts the banks

  uint16_t* numbers_;
  int rows_;
  int pitch_;
};

}  // namespace lanefold::gpu
