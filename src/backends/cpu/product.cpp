#include "backends/cpu/product.h"

#include "backends/cpu/panels.h"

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
      groups_(cursor.own<PairGroup>(std::max(experts_, 2))),
      busy_(cursor.own<int>(std::max(experts_, 2))),
      pairs_(cursor.own<int>(site.bucket.rows * product.chosen)),
      places_(cursor.own<int>(site.bucket.rows * product.chosen)),
      is_spared_(cursor.own<int>(site.bucket.rows)) {}

void PairOrder::sort(const Product& product, const CpuCall& call) {
  size_ = call.rows * product.chosen;
  if (call.spared_columns == 0 || std::ssize(call.outputs) == call.rows) {
    sort_by(call.address<int>(product.choices), experts_);
    return;
  }
  std::fill_n(is_spared_, call.rows, 1);
  for (const Output& output : call.outputs) is_spared_[output.row] = 0;
  sort_by(is_spared_, 2);
  groups_[1].expert = 0;
  groups_[1].first_panel = call.spared_columns / kPanelOutputs;
}

void PairOrder::sort_by(const int* choices, int groups) {
  choices_ = choices;
  std::fill_n(groups_, groups, PairGroup{});
  if (choices_ == nullptr) {
    groups_->count = size_;
  } else {
    for (int pair = 0; pair < size_; ++pair) places_[pair] = groups_[choices_[pair]].count++;
  }
  for (int group = 0, first = 0; group < groups; first += groups_[group++].count) {
    groups_[group].expert = group;
    groups_[group].first = first;
    if (groups_[group].count > 0) busy_[busy_count_++] = group;
  }
  for (int pair = 0; choices_ != nullptr && pair < size_; ++pair) {
    places_[pair] += group_of(pair).first;
    pairs_[places_[pair]] = pair;
  }
}

}  // namespace lanefold
