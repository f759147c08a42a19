#pragma once

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// The left fold over one query's spans. Kernels that fold as they go and the one that merges stored states all do it
/// here, so their bits agree. The caller keeps the weighted sums, which start at zero.
class SpanFold {
 public:
  /// A sink is a first span whose state is zero. `sink` is -inf for none.
  DEVICE explicit SpanFold(float sink) : top_(sink), total_(sink == -kInfinity ? 0 : 1) {}
  SpanFold() = default;

  /// Moves on to a span. If it is empty, add() leaves a sum as it was, given a finite state.
  DEVICE void begin(float log_sum) {
    const bool empty = log_sum == -kInfinity;
    const float top = fmaxf(top_, log_sum);
    old_share_ = empty ? 1 : fast_exp(top_ - top);
    new_share_ = empty ? 0 : fast_exp(log_sum - top);
    total_ = fmaf(total_, old_share_, new_share_);
    top_ = top;
  }

  DEVICE void add(float& sum, float state) const { sum = fmaf(state, new_share_, sum * old_share_); }

  /// What turns the sums into the result.
  DEVICE float normaliser() const { return total_ == 0 ? 0 : 1 / total_; }

 private:
  float top_ = -kInfinity;  // the greatest log-sum so far
  float total_ = 0;         // the sum of exp(log-sum - top)
  float old_share_ = 1;
  float new_share_ = 0;
};

}  // namespace lanefold::gpu
