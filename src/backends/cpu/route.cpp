#include "backends/cpu/route.h"

#include <cmath>
#include <numeric>

#include "ops/sample_math.h"

namespace lanefold {
namespace {

class Router {
 public:
  Router(const Route& op, const Site& site, ScratchCursor& cursor)
      : op_(op),
        experts_((*site.program)[op.logits].width),
        scores_(cursor.own<float>(experts_)),
        ranks_(cursor.own<uint64_t>(experts_)),
        group_ranks_(cursor.own<uint64_t>(op.groups)) {}

  void route(const CpuCall& call, int r) const {
    score(call.row(op_.logits, r), call.vector(op_.choice_bias));
    if (op_.groups > 1) drop_worst_groups();
    put_best_first({ranks_, ranks_ + experts_}, op_.chosen);

    int* choices = call.row<int>(op_.choices, r);
    std::transform(ranks_, ranks_ + op_.chosen, choices, token_of);
    float total = 1;
    if (op_.renormalize) {
      total = std::accumulate(choices, choices + op_.chosen, kLeastScoreSum,
                              [&](float sum, int expert) { return sum + scores_[expert]; });
    } else if (op_.scores == RouterScores::softmax) {
      total = std::accumulate(scores_, scores_ + experts_, 0.0F);
    }
    const float* own_scales = call.vector(op_.expert_scales);
    std::transform(choices, choices + op_.chosen, call.row(op_.shares, r), [&](int expert) {
      return scores_[expert] / total * op_.scale * (own_scales != nullptr ? own_scales[expert] : 1);
    });
  }

 private:
  static void put_best_first(std::span<uint64_t> ranks, int count) {
    std::ranges::partial_sort(ranks, ranks.begin() + count, std::greater());
  }

  /// Softmax scores are left undivided.
  void score(const float* logits, const float* bias) const {
    const bool softmax = op_.scores == RouterScores::softmax;
    const float top = *std::max_element(logits, logits + experts_);
    for (int expert = 0; expert < experts_; ++expert) {
      scores_[expert] = softmax ? std::exp(logits[expert] - top) : 1 / (1 + std::exp(-logits[expert]));
      const float merit = softmax ? logits[expert] : scores_[expert] + (bias != nullptr ? bias[expert] : 0);
      ranks_[expert] = rank_of(merit, expert);
    }
  }

  void drop_worst_groups() const {
    const size_t size = experts_ / op_.groups;
    const auto members = [&](int group) { return std::span(ranks_ + group * size, size); };
    const auto merit = [](uint64_t rank) { return from_ordered_bits(rank >> 32); };
    for (int group = 0; group < op_.groups; ++group) {
      put_best_first(members(group), 2);
      group_ranks_[group] = rank_of(merit(members(group)[0]) + merit(members(group)[1]), group);
    }
    put_best_first({group_ranks_, group_ranks_ + op_.groups}, op_.kept_groups);
    for (int i = op_.kept_groups; i < op_.groups; ++i) std::ranges::fill(members(token_of(group_ranks_[i])), 0);
  }

  const Route& op_;
  int experts_;
  float* scores_;
  uint64_t* ranks_;
  uint64_t* group_ranks_;
};

}  // namespace

size_t RouteKernel::scratch_bytes(const Route& op, const Site& site) {
  ScratchCursor cursor(site);
  [[maybe_unused]] const Router router(op, site, cursor);
  return cursor.bytes();
}

void RouteKernel::launch(const Route& op, const CpuCall& call) {
  ScratchCursor cursor(call);
  const Router router(op, call, cursor);
  call.for_each(call.rows, [&](int r) { router.route(call, r); });
}

}  // namespace lanefold
