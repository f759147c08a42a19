#pragma once

// Attention in which a block takes all the spans of its queries, and folds them as it goes.

#include "backends/gpu/kernels/attend.h"
#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu::attention {

constexpr int kQueries = Teams<1>::kQueries;

LANEFOLD_PORTABLE inline int tiles_in_row(const ScoringArguments& a) { return divide_up(a.group, kTeamQueries); }

/// Neighbouring rows of one sequence have their tile in common if their queries fit in it, and so read a key once.
struct RowTile : QueryTile {
  int rows;
  int place;  // of the row among those
};

/// `index` counts tiles through the batch's rows.
DEVICE RowTile tile_of_row(const ScoringArguments& a, int index, int kv_head) {
  const Row* rows = a.batch.rows;
  const auto continues = [&](int r) {
    return rows[r].first_page == rows[r - 1].first_page && rows[r].position == rows[r - 1].position + 1;
  };
  const int row = index / tiles_in_row(a);
  const int most_rows = std::max(kTeamQueries / a.group, 1);
  const int earliest = row - row % most_rows;
  int begin = row;
  int end = row + 1;
  while (begin > earliest && continues(begin)) --begin;
  while (end < std::min(earliest + most_rows, a.rows) && continues(end)) ++end;
  const int first = index % tiles_in_row(a) * kTeamQueries;
  const int count = std::min((end - begin) * a.group - first, int{kTeamQueries});
  return {{begin, rows[begin].in(a.cache.windowed), kv_head, first, count}, end - begin, row - begin};
}

/// A common tile is left to its first row.
DEVICE QueryTile own_tile_of_row(const ScoringArguments& a, int index, int kv_head) {
  const RowTile tile = tile_of_row(a, index, kv_head);
  return {tile.first_row, tile.row, kv_head, tile.first, tile.place == 0 ? tile.count : 0};
}

/// Sequence s has the tiles from first_tile(s) on, some of them empty. That needs no list of tiles from the host.
DEVICE QueryTile tile_of_batch(const ScoringArguments& a, int index, int kv_head) {
  const auto first_tile = [&](int s) { return a.batch.sequences[s].first * a.group / kQueries + s; };
  int sequence = 0;
  for (int end = a.batch.sequence_count; end - sequence > 1;) {
    const int middle = (sequence + end) / 2;
    (first_tile(middle) <= index ? sequence : end) = middle;
  }
  const RowRange rows = a.batch.sequences[sequence];
  const int first = (index - first_tile(sequence)) * kQueries;
  return {rows.first, a.batch.rows[rows.first].in(a.cache.windowed), kv_head, first,
          std::min(rows.count * a.group - first, int{kQueries})};
}

/// Folds the spans in registers.
template <class Team, int kColumnTiles>
class Folder {
 public:
  using Queries = LaneQueries<Team>;

  DEVICE Folder(const ScoringArguments& a, const QueryTile& tile, const float* sinks) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r)
      folds_[r] = SpanFold(sinks != nullptr ? sinks[tile.head(a, Team::query(r))] : -kInfinity);
  }

  DEVICE void begin(int /*span*/, const float (&log_sums)[kLaneRows]) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) folds_[r].begin(log_sums[r]);
  }

  DEVICE void take(int column_tile, const Sums& state) {
    UNROLL
    for (int i = 0; i < kLaneNumbers; ++i) {
      float& sum = sums_[column_tile].at[i];
      folds_[FragmentLayout::lane_row(i)].add(sum, state.at[i]);
      sum = pinned(sum);
    }
  }

  /// The usual case has no branch for each number.
  template <DType kType>
  DEVICE void store(const ScoringArguments& a, const Queries& queries, int first_column, const Destination& out) const {
    const bool is_full = first_column + kColumnTiles / Team::kPaneTiles * kPaneColumns <= a.cache.head_size;
    if (out.type == kType && is_full) return store_rows<true>(a, queries, first_column, {out.data, kType});
    store_rows<false>(a, queries, first_column, out);
  }

 private:
  template <bool kFull>
  DEVICE void store_rows(const ScoringArguments& a, const Queries& queries, int first_column,
                         const Destination& out) const {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      if (queries.at[r] == Queries::kNone) continue;
      const size_t first = a.cache.numbers_in(queries.at[r]) + first_column + Team::column(0) + sum_column(0);
      const float normaliser = folds_[r].normaliser();
      UNROLL
      for (int c = 0; c < kColumnTiles; ++c) {
        UNROLL
        for (int i = 0; i < kLaneNumbers; ++i) {
          const int column = first_column + Team::column(c) + sum_column(i);
          if (FragmentLayout::lane_row(i) == r && (kFull || column < a.cache.head_size))
            out.store(first + Team::column_step(c) + FragmentLayout::column(0, i), sums_[c].at[i] * normaliser);
        }
      }
    }
  }

  SpanFold folds_[kLaneRows];
  Sums sums_[kColumnTiles];
};

struct WholeArguments {
  ScoringArguments scoring;
  const float* sinks;
  Destination out;
};

/// The sums of the widest heads fill half the registers of a 32-lane wave, which leaves too few if copies pass through
/// them too. Such a head then takes two runs, each of which scores the keys and folds half of the values.
constexpr int kMostFoldedPanes = kCopiesOverlap || kWaveLanes == 64 ? 4 : 2;

/// The last tiles see the most keys, so they start first.
template <DType kType, int kPanes, int kMembers, class Multiplier = WaveMultiplier, bool kAppends = false>
DEVICE void attend_whole(const WholeArguments& whole) {
  constexpr int kValuePanes = std::min(kPanes, kMostFoldedPanes * kMembers);
  using Block = Attender<kType, kPanes, kMembers, kValuePanes, Multiplier>;
  const ScoringArguments& a = whole.scoring;
  const int kv_head = block_x() % a.cache.heads;
  const int index = (blocks_x() - 1 - block_x()) / a.cache.heads;
  const QueryTile tile = kMembers > 1 ? own_tile_of_row(a, index, kv_head) : tile_of_batch(a, index, kv_head);
  if (tile.count <= 0) return await_inputs();
  NO_UNROLL
  for (int pane = 0; pane < kPanes; pane += kValuePanes) {
    Folder<typename Block::Team, Block::kColumnTiles> folder(a, tile, whole.sinks);
    Block block(a, tile, tile.first_key(a) / kSpanTokens, 1, pane);
    using Queries = LaneQueries<typename Block::Team>;
    const Queries early = kMembers > 1 ? Queries(a, tile) : Queries();  // a prompt has no registers to spare
    if (pane == 0) {
      block.await_step(kAppends);
    } else {
      sync_block();
      block.fetch_step();
    }
    block.run(folder);
    folder.template store<kType>(a, kMembers > 1 ? early : Queries(a, tile), pane * kPaneColumns, whole.out);
  }
}

inline int group_of(const Site& site, const Scoring& scoring) {
  return scoring.query_heads / (*site.program)[scoring.cache].heads;
}

inline ScoringArguments arguments_of(const Call& call, ValueId queries, const Scoring& scoring) {
  return {call.batch,
          call.address<uint16_t>(queries),
          paged_cache(call, scoring.cache),
          group_of(call, scoring),
          scoring.scale,
          scoring.window > 0 ? scoring.window : INT32_MAX,
          scoring.soft_cap,
          scoring.soft_cap > 0 ? 2 * scoring.scale / scoring.soft_cap : 0,
          call.rows};
}

inline WholeArguments arguments_of(const Call& call, const PagedAttention& op) {
  return {arguments_of(call, op.queries, op.scoring), call.vector(op.sinks), destination(call, op.out)};
}

/// The blocks that take the queries row by row, or else kQueries at a time.
inline Grid whole_grid(const Call& call, const ScoringArguments& a, bool by_row) {
  return {a.cache.heads *
          (by_row ? call.rows * tiles_in_row(a) : call.rows * a.group / kQueries + call.batch.sequence_count)};
}

}  // namespace lanefold::gpu::attention
