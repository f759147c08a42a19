#include "engine/penalty_window.h"

namespace lanefold {

std::span<const Adjustment> PenaltyWindow::adjustments(std::span<const TokenId> tokens) {
  const auto window = static_cast<size_t>(penalties_.reach());
  if (window == 0) return {};
  for (; counted_ < tokens.size(); ++counted_) {
    count(tokens[counted_], 1);
    if (counted_ >= window) count(tokens[counted_ - window], -1);
  }
  return adjustments_;
}

void PenaltyWindow::count(TokenId token, int change) {
  const auto [found, is_new] = entries_.try_emplace(token, Entry{.place = adjustments_.size()});
  if (is_new) adjustments_.push_back({.token = token, .repetition = penalties_.repetition});

  Entry& entry = found->second;
  entry.occurrences += change;
  if (entry.occurrences > 0) {
    adjustments_[entry.place].penalty = penalties_.presence + penalties_.frequency * entry.occurrences;
    return;
  }
  adjustments_[entry.place] = adjustments_.back();
  entries_[adjustments_.back().token].place = entry.place;
  adjustments_.pop_back();
  entries_.erase(found);
}

}  // namespace lanefold
