#pragma once

// The plain arrays that describe one step. Kernels on every device read these.

#include <cstdint>

#include "base/numbers.h"

namespace lanefold {

/// Tokens to a KV page.
constexpr int kPageTokens = 16;
/// A mask has a bit for each token, from the lowest bit of its first word up.
constexpr int kMaskWordTokens = 32;

struct Row {
  TokenId token = 0;
  int position = 0;
  int slot = -1;         // page * kPageTokens + place in the page; -1 in a row that only pads a GPU graph
  int first_page = 0;    // where its sequence's page table starts in `pages`
  int window_slot = -1;  // the same two for windowed caches, which may have a pool of their own
  int first_window_page = 0;
  int state_slot = 0;  // of its sequence's recurrent state

  /// The row as a cache of that kind sees it.
  LANEFOLD_PORTABLE Row in(bool windowed_cache) const {
    return {token, position, windowed_cache ? window_slot : slot, windowed_cache ? first_window_page : first_page};
  }
};

/// Rows at consecutive positions of one sequence.
struct RowRange {
  int first = 0;
  int count = 0;
};

/// How a token is drawn. Filters apply in this order, and the temperature after them.
struct Sampling {
  int top_k = 0;    // 0 keeps all; ties with the k-th are kept
  float top_p = 1;  // over what top-k left
  float min_p = 0;
  float temperature = 0;  // 0 takes the likeliest token
  uint64_t seed = 0;
  uint32_t choice = 0;  // tells apart the completions of one request
  int skipped = 0;      // tokens of the text before position 0, so that a drafter gets the noise of its target
};

/// Bias and penalties for one token: l = logit + bias; (l > 0 ? l / repetition : l * repetition) - penalty.
struct Adjustment {
  TokenId token = 0;
  float bias = 0;
  float repetition = 1;
  float penalty = 0;
};

/// A row that needs logits.
struct Output {
  int row = 0;
  TokenId scored = -1;       // the token whose log-probability is wanted; -1 for the one that is drawn
  int first_adjustment = 0;  // in `adjustments`, with no token twice
  int adjustment_count = 0;
  Sampling sampling;
  int first_mask_word = -1;  // in `masks`; -1 if any token may be drawn
};

struct BatchView {
  const Row* rows = nullptr;
  const RowRange* sequences = nullptr;
  const int* pages = nullptr;
  const Output* outputs = nullptr;
  const Adjustment* adjustments = nullptr;
  const uint32_t* masks = nullptr;
  int sequence_count = 0;

  LANEFOLD_PORTABLE bool allows(const Output& output, TokenId token) const {
    return output.first_mask_word < 0 ||
           (masks[output.first_mask_word + token / kMaskWordTokens] >> token % kMaskWordTokens & 1) != 0;
  }

  /// Where the sequence of `row` keeps the keys and values of `position`.
  LANEFOLD_PORTABLE int slot_of(const Row& row, int position) const {
    return pages[row.first_page + position / kPageTokens] * kPageTokens + position % kPageTokens;
  }
};

}  // namespace lanefold
