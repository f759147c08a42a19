#pragma once

#include <span>
#include <vector>

#include "ops/batch_view.h"

namespace lanefold {

/// Copies the recurrent state in one slot to another: a snapshot, or the way back to one.
struct SlotCopy {
  int from = 0;
  int to = 0;
};

/// One step's work. A decoding sequence has one row and a prompt chunk many; nothing else tells them apart.
struct Batch {
  std::vector<Row> rows;
  std::vector<RowRange> sequences;
  std::vector<int> pages;
  std::vector<Output> outputs;
  std::vector<Adjustment> adjustments;
  std::vector<uint32_t> masks;
  std::vector<int> alternatives;      // for each output, how many of the likeliest tokens to report
  std::vector<SlotCopy> slot_copies;  // made in order, before the rows are read

  /// Appends `tokens` at the positions from `first_position`. `page_table` covers the sequence from its start to them.
  /// So does `window_table`, whose entries before the window are not read. If it is empty, the first serves for both.
  RowRange add_sequence(std::span<const TokenId> tokens, int first_position, std::span<const int> page_table,
                        int state_slot = 0, std::span<const int> window_table = {});
  void add_output(int row, const Sampling& sampling, std::span<const Adjustment> row_adjustments = {},
                  TokenId scored = -1);
  /// The last output may draw only the tokens whose bits are set.
  void add_mask(std::span<const uint32_t> mask);
  void clear();

  /// The most tokens that any row sees.
  int context() const;
  BatchView view() const;
};

}  // namespace lanefold
