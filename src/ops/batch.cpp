#include "ops/batch.h"

#include <algorithm>

namespace lanefold {
namespace {

int count(const auto& list) { return static_cast<int>(list.size()); }

}  // namespace

RowRange Batch::add_sequence(std::span<const TokenId> tokens, int first_position, std::span<const int> page_table,
                             int state_slot, std::span<const int> window_table) {
  const RowRange range{count(rows), count(tokens)};
  const auto add_table = [&](std::span<const int> table) {
    const int first = count(pages);
    pages.insert(pages.end(), table.begin(), table.begin() + divide_up(first_position + range.count, kPageTokens));
    return first;
  };
  sequences.push_back(range);
  Row row{.first_page = add_table(page_table), .state_slot = state_slot};
  row.first_window_page = window_table.empty() ? row.first_page : add_table(window_table);
  for (int i = 0; i < range.count; ++i) {
    row.token = tokens[i];
    row.position = first_position + i;
    row.slot = view().slot_of(row, row.position);
    row.window_slot = view().slot_of(row.in(true), row.position);
    rows.push_back(row);
  }
  return range;
}

void Batch::add_output(int row, const Sampling& sampling, std::span<const Adjustment> row_adjustments, TokenId scored) {
  outputs.push_back({row, scored, count(adjustments), count(row_adjustments), sampling});
  adjustments.insert(adjustments.end(), row_adjustments.begin(), row_adjustments.end());
  alternatives.push_back(0);
}

void Batch::add_mask(std::span<const uint32_t> mask) {
  outputs.back().first_mask_word = count(masks);
  masks.insert(masks.end(), mask.begin(), mask.end());
}

void Batch::clear() {
  rows.clear();
  sequences.clear();
  pages.clear();
  outputs.clear();
  adjustments.clear();
  masks.clear();
  alternatives.clear();
  slot_copies.clear();
}

int Batch::context() const {
  int longest = 0;
  for (const RowRange& range : sequences) longest = std::max(longest, rows[range.first + range.count - 1].position + 1);
  return longest;
}

BatchView Batch::view() const {
  return {rows.data(),        sequences.data(), pages.data(),    outputs.data(),
          adjustments.data(), masks.data(),     count(sequences)};
}

}  // namespace lanefold
