#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "engine/request.h"

namespace lanefold {

/// Turns a sequence's biases and recent tokens into the sampler's adjustments, in constant time for each new token.
class PenaltyWindow {
 public:
  PenaltyWindow(const Penalties& penalties, std::span<const Bias> biases);

  /// `tokens` is the whole sequence, which has only grown since the last call.
  std::span<const Adjustment> adjustments(std::span<const TokenId> tokens);
  /// Call it before cutting the sequence back to `size` tokens.
  void rewind(std::span<const TokenId> tokens, size_t size);

 private:
  struct Entry {
    size_t place = 0;  // in `adjustments_`
    int occurrences = 0;
  };

  void count(TokenId token, int change);

  Penalties penalties_;
  size_t counted_ = 0;  // tokens of the sequence that have entered the window
  std::unordered_map<TokenId, Entry> entries_;
  std::vector<Adjustment> adjustments_;
};

}  // namespace lanefold
