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
    return round_up<int>(sizeof(int) * (2 * padded(experts) + 2 * op.chosen + op.groups), 16);
  }

  DEVICE Ballot(void* memory, const RouteArguments& a, int row)
      : a_(a),
        row_(row),
        merits_(static_cast<uint32_t*>(memory)),
        logits_(reinterpret_cast<float*>(merits_ + padded(a.experts))),
        chosen_(reinterpret_cast<int*>(logits_ + padded(a.experts))),
        shares_(reinterpret_cast<float*>(chosen_ + a.op.chosen)),
        group_merits_(reinterpret_cast<uint32_t*>(shares_ + a.op.chosen)) {}

  DEVICE int expert(int place) const { return chosen_[place]; }
  DEVICE float share(int place) const { return shares_[place]; }

  /// Gives the experts, or finds them and their shares where an earlier kernel left them.
  DEVICE void choose() const {
    a_.logits != nullptr ? rank() : load();
    sync_block();
  }

  /// Gives the shares, after the next barrier.
  DEVICE void share_out() const {
    if (a_.logits == nullptr || thread_index() >= kGroupLanes) return;
    const auto score = [&](int expert) {
      return is_softmax() ? fast_exp(logits_[expert] - logits_[chosen_[0]])
                          : apply(Activation::sigmoid, logits_[expert]);
    };
    float total = 0;
    NO_UNROLL
    for (int i = thread_index(); i < (a_.op.renormalize ? a_.op.chosen : a_.experts); i += kGroupLanes) {
      total += score(a_.op.renormalize ? chosen_[i] : i);
    }
    total = across_lanes(total, Sum()) + kLeastScoreSum;
    if (!is_softmax() && !a_.op.renormalize) total = 1;
    for_each_place([&](int place) {
      const float own_scale = a_.expert_scales != nullptr ? a_.expert_scales[chosen_[place]] : 1;
      shares_[place] = score(chosen_[place]) / total * a_.op.scale * own_scale;
    });
  }

  /// Writes the op's outputs.
  DEVICE void store() const {
    if (a_.logits == nullptr || thread_index() >= kGroupLanes) return;
    for_each_place([&](int place) {
      a_.choices[row_ * a_.op.chosen + place] = chosen_[place];
      a_.shares[row_ * a_.op.chosen + place] = shares_[place];
    });
  }

 private:
  static constexpr int kCounters = 4;  // neighbouring lanes that share the counting for one expert
  static constexpr uint32_t kLeastMerit = 1;

  struct alignas(16) Merits {
    uint32_t at[4];
  };

  LANEFOLD_PORTABLE static int padded(int experts) { return (experts + 3) & ~3; }
  DEVICE bool is_softmax() const { return a_.op.scores == RouterScores::softmax; }

  /// For the first group of lanes.
  template <class Visit>
  DEVICE void for_each_place(Visit visit) const {
    NO_UNROLL
    for (int place = thread_index(); place < a_.op.chosen; place += kGroupLanes) visit(place);
  }

  /// The second launch of a mixture reads before its wait, and so must not be served by its multiprocessor's cache.
  template <class T>
  DEVICE static T load_fresh(const T* address) {
    return *static_cast<const volatile T*>(address);
  }

  DEVICE void load() const {
    if (thread_index() >= kGroupLanes) return;
    for_each_place([&](int place) {
      chosen_[place] = load_fresh(a_.choices + row_ * a_.op.chosen + place);
      shares_[place] = load_fresh(a_.shares + row_ * a_.op.chosen + place);
    });
  }

  /// One counter's part of the count of those that beat `expert`.
  DEVICE int count_better(int expert, int counter) const {
    const Merits* fours = reinterpret_cast<const Merits*>(merits_);
    const uint32_t own = merits_[expert];
    int count = counter < expert % 4 && merits_[expert - expert % 4 + counter] == own ? 1 : 0;
    UNROLL_BY(4)
    for (int four = counter; four < padded(a_.experts) / 4; four += kCounters) {
      const uint32_t beaten = four < expert / 4 ? own - 1 : own;
      const Merits others = fours[four];
      UNROLL
      for (const uint32_t other : others.at) count += other > beaten ? 1 : 0;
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
      if (place < a_.op.chosen && counter == 0 && expert == counted) chosen_[place] = expert;
    }
  }

  DEVICE uint32_t merit_of(int expert) const {
    const float bias = a_.choice_bias != nullptr ? a_.choice_bias[expert] : 0;
    const float logit = logits_[expert] = load_fresh(a_.logits + static_cast<size_t>(row_) * a_.experts + expert);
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
  uint32_t* merits_;  // as ordered bits, padded with zeros
  float* logits_;
  int* chosen_;
  float* shares_;
  uint32_t* group_merits_;
};

}  // namespace lanefold::gpu
