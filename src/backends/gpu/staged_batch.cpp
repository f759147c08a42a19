#include "backends/gpu/staged_batch.h"

#include <algorithm>

namespace lanefold::gpu {
namespace {

/// Every array takes a multiple of this, so that the adjustments lie a whole number of entries after the pages' start.
constexpr size_t kUnit = sizeof(Adjustment);

template <class T>
size_t room_for(size_t count) {
  return round_up(count * sizeof(T), kUnit);
}

}  // namespace

size_t staged_batch_capacity(const Limits& limits) {
  const auto pages = size_t{limits.window > 0 ? 2U : 1U} * limits.sequences * divide_up(limits.context, kPageTokens);
  return room_for<Row>(limits.rows) + room_for<RowRange>(limits.rows) + room_for<Output>(limits.outputs) +
         room_for<int>(limits.outputs) + room_for<int>(pages) + room_for<Adjustment>(limits.adjustments) +
         room_for<uint32_t>(static_cast<size_t>(limits.outputs) * limits.mask_words());
}

StagedBatch stage_batch(const Step& step, std::byte* host) {
  StagedBatch staged;
  const auto put = [&]<class T>(const std::vector<T>& items, size_t padded_count, const T& padding = T{}) {
    T* first = reinterpret_cast<T*>(host + staged.bytes);
    std::fill(std::ranges::copy(items, first).out, first + padded_count, padding);
    return reinterpret_cast<T*>(step.workspace + std::exchange(staged.bytes, staged.bytes + room_for<T>(padded_count)));
  };
  const Batch& batch = step.batch;
  const size_t rows = step.trunk.call.bucket.rows;
  const size_t outputs = step.head.call.bucket.rows;
  const std::span staged_outputs(reinterpret_cast<Output*>(host), batch.outputs.size());
  staged.view.outputs = put(batch.outputs, outputs);
  // A padding row reads one key, which must lie within each cache.
  staged.view.rows = put(batch.rows, rows, Row{.first_window_page = batch.rows.front().first_window_page});
  staged.view.sequences = put(batch.sequences, rows);
  staged.view.sequence_count = static_cast<int>(batch.sequences.size());
  staged.counters = put(std::vector<int>(), outputs);

  // Three arrays vary in length and only one can start at a fixed address, so all are counted from there.
  staged.view.pages = put(batch.pages, batch.pages.size());
  staged.view.adjustments = reinterpret_cast<const Adjustment*>(staged.view.pages);
  const auto skipped = static_cast<int>(put(batch.adjustments, batch.adjustments.size()) - staged.view.adjustments);
  staged.view.masks = reinterpret_cast<const uint32_t*>(staged.view.pages);
  const auto skipped_words = static_cast<int>(put(batch.masks, batch.masks.size()) - staged.view.masks);
  for (Output& output : staged_outputs) {
    output.first_adjustment += skipped;
    if (output.first_mask_word >= 0) output.first_mask_word += skipped_words;
  }
  return staged;
}

}  // namespace lanefold::gpu
