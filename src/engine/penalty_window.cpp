#include "engine/penalty_window.h"

namespace lanefold {

PenaltyWindow::PenaltyWindow(const Penalties& penalties, std::span<const Bias> biases) : penalties_(penalties) {
  for (const Bias& bias : biases) {
    if (bias.bias != 0 && entries_.try_emplace(bias.token, Entry{.place = adjustments_.size()}).second)
      adjustments_.push_back({.token = bias.token, .bias = bias.bias});
  }
}

std::span<const Adjustment> PenaltyWindow::adjustments(std::span<const TokenId> tokens) {
  const auto window = static_cast<size_t>(penalties_.reach());
  if (window == 0) return adjustments_;
  for (; counted_ < tokens.size(); ++counted_) {
    count(tokens[counted_], 1);
    if (counted_ >= window) count(tokens[counted_ - window], -1);
  }
  return adjustments_;
}

void PenaltyWindow::rewind(std::span<const TokenId> tokens, size_t size) {
  const auto window = static_cast<size_t>(penalties_.reach());
  for (; counted_ > size; --counted_) {
    if (counted_ > window) count(tokens[counted_ - 1 - window], 1);
    count(tokens[counted_ - 1], -1);
  }
}

void PenaltyWindow::count(TokenId token, int change) {
  const auto [found, is_new] = entries_.try_emplace(token, Entry{.place = adjustments_.size()});
  if (is_new) adjustments_.push_back({.token = token});

  Entry& entry = found->second;
  Adjustment& adjustment = adjustments_[entry.place];
  entry.occurrences += change;
  const bool occurs = entry.occurrences > 0;
  adjustment.repetition = occurs ? penalties_.repetition : 1;
  adjustment.penalty = occurs ? penalties_.presence + penalties_.frequency * entry.occurrences : 0;
  if (occurs || adjustment.bias != 0) return;
  adjustment = adjustments_.back();
  entries_[adjustments_.back().token].place = entry.place;
  adjustments_.pop_back();
  entries_.erase(found);
}

}  // namespace lanefold
