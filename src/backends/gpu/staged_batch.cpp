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
         room_for<int>(limits.outputs) + room_for<int>(pages) + room_for<Adjustment>(limits.adjustments);
}

StagedBatch stage_batch(const Step& step, std::byte* host) {
  StagedBatch staged;
  const auto put = [&]<class T>(const std::vector<T>& items, size_t padded_count) {
    T* first = reinterpret_cast<T*>(host + staged.bytes);
    std::fill(std::ranges::copy(items, first).out, first + padded_count, T{});
    return reinterpret_cast<T*>(step.workspace + std::exchange(staged.bytes, staged.bytes + room_for<T>(padded_count)));
  };
  const Batch& batch = step.batch;
  const size_t rows = step.trunk.call.bucket.rows;
  const size_t outputs = step.head.call.bucket.rows;
  const std::span staged_outputs(reinterpret_cast<Output*>(host), batch.outputs.size());
  staged.view.outputs = put(batch.outputs, outputs);
  staged.view.rows = put(batch.rows, rows);
  staged.view.sequences = put(batch.sequences, rows);
  staged.view.sequence_count = static_cast<int>(batch.sequences.size());
  staged.counters = put(std::vector<int>(), outputs);

  // Two arrays vary in length and only one can start at a fixed address, so the adjustments are counted from there too.
  staged.view.pages = put(batch.pages, batch.pages.size());
  staged.view.adjustments = reinterpret_cast<const Adjustment*>(staged.view.pages);
  const auto skipped = static_cast<int>(put(batch.adjustments, batch.adjustments.size()) - staged.view.adjustments);
  for (Output& output : staged_outputs) output.first_adjustment += skipped;
  return staged;
}

}  // namespace lanefold::gpu
