#pragma once

#include <span>
#include <vector>

#include "ops/batch_view.h"

namespace lanefold {

/// One step's work. A decoding sequence has one row and a prompt chunk many; nothing else tells them apart.
struct Batch {
  std::vector<Row> rows;
  std::vector<RowRange> sequences;
  std::vector<int> pages;
  std::vector<Output> outputs;
  std::vector<Adjustment> adjustments;

  /// Appends `tokens` at the positions from `first_position`. `page_table` covers the sequence from its start to them.
  RowRange add_sequence(std::span<const TokenId> tokens, int first_position, std::span<const int> page_table);
  void add_output(int row, const Sampling& sampling, std::span<const Adjustment> row_adjustments = {},
                  TokenId scored = -1);
  void clear();

  /// The most tokens that any row sees.
  int context() const;
  BatchView view() const;
};

}  // namespace lanefold
