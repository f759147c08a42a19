#pragma once

// What the CPU's product kernels compute, whichever op asked: a linear, or one half of a mixture of experts.

#include <span>

#include "backends/cpu/call.h"

namespace lanefold {

/// A product's input or output: a value, or rows that a fused kernel keeps in its scratch.
struct Rows {
  ValueId id = ValueId::none;
  std::byte* scratch = nullptr;
  DType scratch_type = DType::f32;

  DType type(const Call& call) const { return given(id) ? (*call.program)[id].type : scratch_type; }
  std::byte* at(const Call& call, size_t index) const {
    return (given(id) ? call.address(id) : scratch) + index * size_of(type(call));
  }
};

/// A pair is a row and one of its choices, and has an output. Without experts, each row is one pair.
struct Product {
  Product(const FusedLinear& op, const Site& site);
  Product(const Linear& op, const Site& site) : Product(as_fused(op), site) {}
  Product(const BitLinear& op, const Site& site) : Product(op.linear, site) { quantizes_rows = true; }
  Product(const ExpertLinear& op, const Site& site);

  IdList<WeightId> matrices() const { return {projection.weight, up.weight}; }

  Rows in;
  Norm norm;
  Projection projection;
  Gating gating;
  Projection up;
  ValueId residual = ValueId::none;
  Rows out;
  int inputs;
  int outputs;
  bool quantizes_rows = false;  // as a BitLinear does
  ValueId choices = ValueId::none;
  int chosen = 1;
  int sharers = 1;  // pairs that have the same input
};

/// These say how the matrices are laid out.
struct PlainProduct : Product {
  using Product::Product;
};
struct CodeProduct : Product {
  using Product::Product;
};

/// CombineExperts, of parts that may lie in scratch.
struct Combination {
  Combination(const CombineExperts& combine, const Site& /*site*/) : op(combine), parts{combine.in} {}

  CombineExperts op;
  Rows parts;
};

/// Neighbouring places of a PairOrder that chose one expert.
struct PairGroup {
  int expert;
  int first;
  int count;
  int first_panel = 0;  // those before it are spared
};

/// The pairs, sorted by expert, or else by whether their rows are spared. Each thread sorts them for itself, which
/// costs less than a barrier.
class PairOrder {
 public:
  PairOrder(const Product& product, const Site& site, ScratchCursor& cursor);
  void sort(const Product& product, const CpuCall& call);

  int size() const { return size_; }
  int pair_at(int place) const { return choices_ != nullptr ? pairs_[place] : place; }
  int place_of(int pair) const { return choices_ != nullptr ? places_[pair] : pair; }
  const PairGroup& group_of(int pair) const { return groups_[choices_ != nullptr ? choices_[pair] : 0]; }

  /// Shares out the `panels` of every group, and calls `work(group, begin, end)` on this thread's.
  template <class Work>
  void share(const CpuCall& call, int panels, const Work& work) const {
    call.team.share(call.thread, busy_count_ * panels, [&](int begin, int end) {
      for (int group = begin / panels; group * panels < end; ++group) {
        const PairGroup& pairs = groups_[busy_[group]];
        work(pairs, std::max(begin - group * panels, pairs.first_panel), std::min(end - group * panels, panels));
      }
    });
  }

 private:
  void sort_by(const int* choices, int groups);

  int experts_;
  PairGroup* groups_;
  int* busy_;  // the groups that have pairs
  int* pairs_;
  int* places_;
  int* is_spared_;  // by row
  const int* choices_ = nullptr;
  int busy_count_ = 0;
  int size_ = 0;
};

inline const std::byte* matrix_of(const Call& call, WeightId id, int expert) {
  return call.matrix(id).data + expert * call.matrix(id).expert_stride;
}

}  // namespace lanefold
