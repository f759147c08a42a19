#pragma once

// Choosing one row's experts, by a whole block. The kernel that stands alone and the mixture that folds it in both use
// this, so their bits agree. An expert's place is the count of those that beat it.

#include "backends/gpu/kernels/common.h"
#include "ops/sample_math.h"

namespace lanefold::gpu {

constexpr int kRouteThreads = 512;

struct RouteArguments {
  Route op;
  int experts;
  const float* logits;  // null if the choices have been made
  const float* choice_bias;
  const float* expert_scales;
  int* choices;
  float* shares;
};

inline RouteArguments arguments_of(const Call& call, const Route& op) {
  return {op,
          given(op.logits) ? width_of(call, op.logits) : 0,
          call.address<float>(op.logits),
          call.vector(op.choice_bias),
          call.vector(op.expert_scales),
          call.address<int>(op.choices),
          call.address<float>(op.shares)};
}

/// One row's arrays, in shared memory.
class Ballot {
 public:
  LANEFOLD_PORTABLE static int bytes(const Route& op, int experts) {
    return round_up<int>(sizeof(int) * (choice_words(op) + 2 * padded(experts) + op.groups), 16);
  }

  DEVICE Ballot(void* memory, const RouteArguments& a, int row)
      : a_(a),
        row_(row),
        chosen_(static_cast<Choice*>(memory)),
        merits_(static_cast<uint32_t*>(memory) + choice_words(a.op)),
        logits_(reinterpret_cast<float*>(merits_ + padded(a.experts))),
        group_merits_(reinterpret_cast<uint32_t*>(logits_ + padded(a.experts))) {}

  DEVICE int expert(int place) const { return chosen_[place].expert; }
  DEVICE float share(int place) const { return chosen_[place].share; }

  /// Gives the experts, but not their shares if it has to choose.
  DEVICE void choose() const {
    if (a_.logits == nullptr) return recall();
    rank();
    sync_block();
  }

  /// Finds the experts and their shares where an earlier kernel left them. That one may still be running.
  DEVICE void recall() const {
    for_each_place([&](int place) {
      const int index = row_ * a_.op.chosen + place;
      chosen_[place] = {*static_cast<const volatile int*>(a_.choices + index),
                        *static_cast<const volatile float*>(a_.shares + index)};
    });
    sync_block();
  }

  /// Works out the shares, and writes the op's outputs.
  DEVICE void publish() const {
    if (a_.logits == nullptr || clerk() < 0) return;
    const auto score = [&](int expert) {
      return is_softmax() ? fast_exp(logits_[expert] - logits_[chosen_[0].expert])
                          : apply(Activation::sigmoid, logits_[expert]);
    };
    float total = 0;
    NO_UNROLL
    for (int i = clerk(); i < (a_.op.renormalize ? a_.op.chosen : a_.experts); i += kGroupLanes) {
      total += score(a_.op.renormalize ? chosen_[i].expert : i);
    }
    total = across_lanes(total, Sum()) + kLeastScoreSum;
    if (!is_softmax() && !a_.op.renormalize) total = 1;
    for_each_place([&](int place) {
      const float own_scale = a_.expert_scales != nullptr ? a_.expert_scales[chosen_[place].expert] : 1;
      a_.choices[row_ * a_.op.chosen + place] = chosen_[place].expert;
      a_.shares[row_ * a_.op.chosen + place] = score(chosen_[place].expert) / total * a_.op.scale * own_scale;
    });
  }

 private:
  static constexpr int kCounters = 4;  // neighbouring lanes that share the counting for one expert
  static constexpr int kBatch = 64;    // merits that they load before they compare
  static constexpr uint32_t kLeastMerit = 1;

  struct Choice {
    int expert;
    float share;
  };
  struct alignas(16) Merits {
    uint32_t at[4];
  };

  LANEFOLD_PORTABLE static int choice_words(const Route& op) { return (2 * op.chosen + 3) & ~3; }
  LANEFOLD_PORTABLE static int padded(int experts) { return (experts + kBatch - 1) & -kBatch; }
  DEVICE bool is_softmax() const { return a_.op.scores == RouterScores::softmax; }

  /// Counts through the last group of lanes, whose wave has the least else to do in a mixture.
  DEVICE static int clerk() { return thread_index() - (kRouteThreads - kGroupLanes); }

  template <class Visit>
  DEVICE void for_each_place(Visit visit) const {
    NO_UNROLL
    for (int place = clerk(); place >= 0 && place < a_.op.chosen; place += kGroupLanes) visit(place);
  }

  /// One counter's part of the count of those that beat `expert`.
  DEVICE int count_better(unsigned expert, unsigned counter) const {
    const Merits* fours = reinterpret_cast<const Merits*>(merits_);
    const uint32_t own = merits_[expert];
    int count = counter < expert % 4 && merits_[expert - expert % 4 + counter] == own ? 1 : 0;
    NO_UNROLL
    for (unsigned first = counter; first < padded(a_.experts) / 4U; first += kBatch / 4) {
      UNROLL
      for (int i = 0; i < kBatch / 4; i += kCounters) {
        const unsigned four = first + i;
        const uint32_t beaten = four < expert / 4 ? own - 1 : own;
        const Merits others = fours[four];
        UNROLL
        for (const uint32_t other : others.at)  // a borrow takes fewer instructions than a comparison
          count -= static_cast<int>((uint64_t{beaten} - other) >> 32);
      }
    }
    return count;
  }

  DEVICE void rank() const {
    NO_UNROLL
    for (int expert = thread_index(); expert < padded(a_.experts); expert += kRouteThreads) {
      merits_[expert] = expert < a_.experts ? std::max(merit_of(expert), uint32_t{kLeastMerit}) : 0;
    }
    sync_block();
    if (a_.op.groups > 1) drop_worst_groups();
    NO_UNROLL
    for (int first = 0; first < a_.experts; first += kRouteThreads / kCounters) {
      const int expert = first + static_cast<int>(static_cast<unsigned>(thread_index()) / kCounters);
      const int counter = thread_index() & (kCounters - 1);
      const int counted = std::min(expert, a_.experts - 1);  // every lane takes part in the sum
      const int place = across_lanes<kCounters>(count_better(counted, counter), Sum());
      if (place < a_.op.chosen && counter == 0 && expert == counted) chosen_[place].expert = expert;
    }
  }

  DEVICE uint32_t merit_of(int expert) const {
    const float bias = a_.choice_bias != nullptr ? a_.choice_bias[expert] : 0;
    const float logit = logits_[expert] = a_.logits[row_ * a_.experts + expert];
    return ordered_bits(is_softmax() ? logit : apply(Activation::sigmoid, logit) + bias);
  }

  DEVICE void drop_worst_groups() const {
    const int size = a_.experts / a_.op.groups;
    for (int group = thread_index(); group < a_.op.groups; group += kRouteThreads) {
      uint32_t best = 0;
      uint32_t second = 0;
      for (int i = 0; i < size; ++i) {
        const uint32_t merit = merits_[group * size + i];
        second = std::max(second, std::min(best, merit));
        best = std::max(best, merit);
      }
      group_merits_[group] = ordered_bits(from_ordered_bits(best) + from_ordered_bits(second));
    }
    sync_block();
    for (int expert = thread_index(); expert < a_.experts; expert += kRouteThreads) {
      const int own = expert / size;
      int place = 0;
      for (int group = 0; group < a_.op.groups; ++group) {
        place += uint64_t{group_merits_[group]} + (group < own ? 1 : 0) > group_merits_[own] ? 1 : 0;
      }
      if (place >= a_.op.kept_groups) merits_[expert] = kLeastMerit;
    }
    sync_block();
  }

  const RouteArguments& a_;
  int row_;
  Choice* chosen_;
  uint32_t* merits_;  // as ordered bits, padded with zeros
  float* logits_;
  uint32_t* group_merits_;
};

}  // namespace lanefold::gpu
