#include "backends/cpu/product.h"

namespace lanefold {

Product::Product(const FusedLinear& op, const Site& site)
    : in{op.in},
      norm(op.norm),
      projection(op.projection),
      gating{op.activation},
      up(op.up),
      residual(op.residual),
      out{op.out},
      inputs((*site.program)[projection.weight].columns),
      outputs((*site.program)[projection.weight].rows()) {}

Product::Product(const ExpertLinear& op, const Site& site)
    : Product(FusedLinear{.in = op.in, .projection = op.projection, .up = op.up, .out = op.out}, site) {
  gating = op.gating;
  choices = op.choices;
  chosen = (*site.program)[choices].width;
  if (given(op.in) && (*site.program)[op.in].width == inputs) sharers = chosen;
}

PairOrder::PairOrder(const Product& product, const Site& site, ScratchCursor& cursor)
    : experts_((*site.program)[product.projection.weight].experts()),
      by_expert_(cursor.own<PairGroup>(experts_)),
      busy_(cursor.own<int>(experts_)),
      pairs_(cursor.own<int>(given(product.choices) ? site.bucket.rows * product.chosen : 0)),
      places_(cursor.own<int>(given(product.choices) ? site.bucket.rows * product.chosen : 0)) {}

void PairOrder::sort(const Product& product, const Call& call) {
  choices_ = call.address<int>(product.choices);
  size_ = call.rows * product.chosen;
  std::fill_n(by_expert_, experts_, PairGroup{});
  if (choices_ == nullptr) {
    by_expert_->count = size_;
  } else {
    for (int pair = 0; pair < size_; ++pair) places_[pair] = by_expert_[choices_[pair]].count++;
  }
  for (int expert = 0, first = 0; expert < experts_; first += by_expert_[expert++].count) {
    by_expert_[expert].expert = expert;
    by_expert_[expert].first = first;
    if (by_expert_[expert].count > 0) busy_[busy_count_++] = expert;
  }
  for (int pair = 0; choices_ != nullptr && pair < size_; ++pair) {
    places_[pair] += group_of(pair).first;
    pairs_[places_[pair]] = pair;
  }
}

}  // namespace lanefold
