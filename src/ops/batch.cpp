#include "ops/batch.h"

#include <algorithm>

namespace lanefold {
namespace {

int count(const auto& list) { return static_cast<int>(list.size()); }

}  // namespace

RowRange Batch::add_sequence(std::span<const TokenId> tokens, int first_position, std::span<const int> page_table) {
  const RowRange range{count(rows), count(tokens)};
  const int first_page = count(pages);
  sequences.push_back(range);
  pages.insert(pages.end(), page_table.begin(),
               page_table.begin() + divide_up(first_position + range.count, kPageTokens));
  for (int i = 0; i < range.count; ++i) {
    Row row{.token = tokens[i], .position = first_position + i, .first_page = first_page};
    row.slot = view().slot_of(row, row.position);
    rows.push_back(row);
  }
  return range;
}

void Batch::add_output(int row, const Sampling& sampling, std::span<const Adjustment> row_adjustments, TokenId scored) {
  outputs.push_back({row, scored, count(adjustments), count(row_adjustments), sampling});
  adjustments.insert(adjustments.end(), row_adjustments.begin(), row_adjustments.end());
}

void Batch::clear() {
  rows.clear();
  sequences.clear();
  pages.clear();
  outputs.clear();
  adjustments.clear();
}

int Batch::context() const {
  int longest = 0;
  for (const RowRange& range : sequences) longest = std::max(longest, rows[range.first + range.count - 1].position + 1);
  return longest;
}

BatchView Batch::view() const {
  return {rows.data(), sequences.data(), pages.data(), outputs.data(), adjustments.data(), count(sequences)};
}

}  // namespace lanefold
