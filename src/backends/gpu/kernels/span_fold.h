#pragma once

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// One step of the left fold over a query's spans. Kernels that fold as they go and the one that merges stored states
/// all take it here, so their bits agree.
class FoldStep {
 public:
  FoldStep() = default;
  /// `top` is the greatest log-sum before this span. An empty span leaves a sum as it was, given a finite state.
  DEVICE FoldStep(float top, float log_sum) {
    const bool empty = log_sum == -kInfinity;
    const float new_top = fmaxf(top, log_sum);
    old_share_ = empty ? 1 : fast_exp(top - new_top);
    new_share_ = empty ? 0 : fast_exp(log_sum - new_top);
  }

  DEVICE void add(float& sum, float state) const { sum = fmaf(state, new_share_, sum * old_share_); }
  /// For the sum of exp(log-sum - top).
  DEVICE void add_share(float& total) const { total = fmaf(total, old_share_, new_share_); }

 private:
  float old_share_ = 1;
  float new_share_ = 0;
};

/// A sink is a first span whose state is zero. `sink` is -inf for none.
DEVICE float first_total(float sink) { return sink == -kInfinity ? 0 : 1; }
/// What turns the sums into the result.
DEVICE float normaliser_of(float total) { return total == 0 ? 0 : 1 / total; }

/// The steps, one after another. The caller keeps the weighted sums, which start at zero.
class SpanFold {
 public:
  DEVICE explicit SpanFold(float sink) : top_(sink), total_(first_total(sink)) {}
  SpanFold() = default;

  DEVICE void begin(float log_sum) {
    step_ = FoldStep(top_, log_sum);
    step_.add_share(total_);
    top_ = fmaxf(top_, log_sum);
  }

  DEVICE void add(float& sum, float state) const { step_.add(sum, state); }
  DEVICE float normaliser() const { return normaliser_of(total_); }

 private:
  float top_ = -kInfinity;
  float total_ = 0;
  FoldStep step_;
};

}  // namespace lanefold::gpu
