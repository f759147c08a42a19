#pragma once

#include "backends/gpu/kernels/linear.h"

namespace lanefold::gpu {

/// Every block norms every row again, which more rows than this would not repay.
constexpr int kMaxNormedRows = 2;

inline int tuned(const char* name, int otherwise) {
  const char* v = std::getenv(name);
  return v ? std::atoi(v) : otherwise;
}

/// A linear's whole input in shared memory, after its prologue. Rows past the last repeat it, to fill a fragment.
class InputRows {
 public:
  static size_t bytes(int rows, int inputs) { return sizeof(uint16_t) * rows * pitch_for(inputs); }

  DEVICE InputRows(void* memory, const LinearArguments& a)
      : numbers_(static_cast<uint16_t*>(memory)), rows_(a.rows), pitch_(pitch_for(a.inputs)) {}

  DEVICE uint16_t* at(int row, int column) const { return numbers_ + std::min(row, rows_ - 1) * pitch_ + column; }

  /// For a whole block of kThreads. With kAwaitsCopies it copies asynchronously, and so waits for all earlier copies
  /// too.
  template <bool kAwaitsCopies = true, int kThreads>
  DEVICE void load(const LinearArguments& a, DType type, const RowPrologue<kThreads>& prologue,
                   NormPartials& partials) const {
    NO_UNROLL
    for (int row = 0; prologue.does_anything() && row < rows_; ++row) {
      if (row > 0) sync_block();
      prologue.apply(static_cast<const float*>(a.in) + row * a.inputs, partials, {at(row, 0), type}, 0);
    }
    const int copied_from = prologue.does_anything() ? a.inputs : 0;
    const auto* const in = static_cast<const uint16_t*>(a.in);
    if constexpr (kAwaitsCopies) {
      NO_UNROLL
      for (int row = 0; row < rows_; ++row) {
        NO_UNROLL
        for (int column = copied_from + thread_index() * 8; column < a.depth(); column += kThreads * 8) {
          const bool present = column < a.inputs;
          copy_async(at(row, column), in + (present ? row * a.inputs + column : 0), present);
        }
      }
      commit_copies();
      await_copies<0>();
    } else {
      const int chunks = (a.depth() - copied_from) / 8;
      const auto column = [&](int i) { return copied_from + i % chunks * 8; };
      const auto read = [&](int i) {
        return column(i) < a.inputs ? *reinterpret_cast<const Quad*>(in + i / chunks * a.inputs + column(i)) : Quad{};
      };
      for_each_loaded<kThreads, 2>(rows_ * chunks, read, [&](int i, const Quad& chunk) {
        *reinterpret_cast<Quad*>(at(i / chunks, column(i))) = chunk;
      });
    }
    sync_block();
  }

 private:
  LANEFOLD_PORTABLE static int pitch_for(int inputs) { return round_up(inputs, kDepthUnit) + 8; }  // 8 shifts the banks

  uint16_t* numbers_;
  int rows_;
  int pitch_;
};

}  // namespace lanefold::gpu
