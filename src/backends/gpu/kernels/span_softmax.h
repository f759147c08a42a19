#pragma once

// Turns a team's scores for one span into weights.

#include <cfloat>

#include "backends/gpu/kernels/query_tile.h"

namespace lanefold::gpu::attention {

template <DType kType, int kMembers>
struct SpanSoftmax {
  /// What the members of a team tell each other, lane by lane. Its size is the same for all of a platform's targets,
  /// since the host must know it.
  struct TeamPool {
    static constexpr int kMostLanes = 64;
    alignas(16) std::byte weight_bytes[kSpanTiles][sizeof(uint16_t) * kTileNumbers];
    float tops[kLaneRows][kMembers][kMostLanes];
    float totals[kLaneRows][kMembers][kMostLanes];

    DEVICE Left& weights(int tile) { return reinterpret_cast<Left*>(weight_bytes[tile])[lane_index() % kHolders]; }
  };
  struct NoPool {};

  using Pool = std::conditional_t<(kMembers > 1), TeamPool, NoPool>;
  using Team = Teams<kMembers>;
  using Scores = Sums[Team::kKeyTiles];
  using Positions = int[kLaneRows];  // of this lane's queries, rising

  Left weights[kSpanTiles];  // exp(score - top)
  float tops[kLaneRows];
  float totals[kLaneRows][kWaves] = {};  // of this lane's weights in each quarter of the span
  float normalisers[kLaneRows];
  float log_sums[kLaneRows];

  /// Gives the tops, and this wave's weights and totals.
  DEVICE void exponentiate(const ScoringArguments& a, const Positions& positions, Scores& scores, int first_key,
                           Pool& pool) {
    shape_scores(a, positions, scores, first_key);
    UNROLL
    for (float& top : tops) top = -FLT_MAX;  // finite, so that a row with no key gets weights of 0 and not NaN
    for_each_score(scores, [&](float score, int r, int, int) { tops[r] = fmaxf(tops[r], score); });
    UNROLL
    for (float& top : tops) top = across_row(top, Max());
    if constexpr (kMembers > 1) pool_tops(pool);
    for_each_score(scores, [&](float& score, int r, int t, int) {
      totals[r][t * kWaves / kSpanTiles] += score = fast_exp2(score - tops[r]);
    });
    UNROLL
    for (int t = 0; t < Team::kKeyTiles; ++t) weights[t] = to_left<kType>(scores[t]);
    if constexpr (kMembers > 1) {
      UNROLL
      for (int t = 0; t < Team::kKeyTiles; ++t) {
        if (lane_index() < kHolders) pool.weights(Team::first_key() / 16 + t) = weights[t];
      }
      UNROLL
      for (int r = 0; r < kLaneRows; ++r) pool.totals[r][Team::member()][lane_index()] = totals[r][0];
    }
  }

  /// A barrier lies between exponentiate() and this.
  DEVICE void complete(Pool& pool) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      auto& quarters = totals[r];
      if constexpr (kMembers > 1) {
        UNROLL
        for (int member = 0; member < kMembers; ++member) quarters[member] = pool.totals[r][member][lane_index()];
      }
      const float total = across_row((quarters[0] + quarters[1]) + (quarters[2] + quarters[3]), Sum());
      normalisers[r] = total == 0 ? 0 : fast_divide(1, total);
      log_sums[r] = (tops[r] + fast_log2(total)) * (1 / kLog2E);
    }
    if constexpr (kMembers > 1) {
      UNROLL
      for (int t = 0; t < kSpanTiles; ++t) weights[t] = pool.weights(t);
    }
  }

 private:
  /// Calls `visit(score, lane's row, key tile, key)`, counting from this wave's first key.
  template <class Visit>
  DEVICE static void for_each_score(Scores& scores, Visit visit) {
    UNROLL
    for (int t = 0; t < Team::kKeyTiles; ++t) {
      UNROLL
      for (int i = 0; i < kLaneNumbers; ++i) {
        visit(scores[t].at[i], FragmentLayout::lane_row(i), t, t * 16 + sum_column(i));
      }
    }
  }

  /// Scales, caps and masks. Scores come out in units of ln 2, which is what the device exponentiates.
  DEVICE static void shape_scores(const ScoringArguments& a, const Positions& positions, Scores& scores,
                                  int first_key) {
    if (a.soft_cap > 0) {
      for_each_score(scores, [&](float& score, int, int, int) {
        const float tanh = 1 - fast_divide(2, 1 + fast_exp(score * a.capped_scale));
        score = a.soft_cap * kLog2E * tanh;
      });
    } else {
      for_each_score(scores, [&](float& score, int, int, int) { score *= a.scale * kLog2E; });
    }
    if (first_key + Team::kKeyTiles * 16 - 1 > positions[0] || first_key <= positions[kLaneRows - 1] - a.window) {
      for_each_score(scores, [&](float& score, int r, int, int key) {
        if (static_cast<unsigned>(positions[r] - first_key - key) >= static_cast<unsigned>(a.window))
          score = -kInfinity;
      });
    }
  }

  DEVICE void pool_tops(Pool& pool) {
    auto& pooled = pool.tops;
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) pooled[r][Team::member()][lane_index()] = tops[r];
    sync_block();
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      UNROLL
      for (const auto& members : pooled[r]) tops[r] = fmaxf(tops[r], members[lane_index()]);
    }
  }
};

}  // namespace lanefold::gpu::attention
