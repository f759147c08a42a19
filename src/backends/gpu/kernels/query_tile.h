#pragma once

// How the attention kernels share out queries among blocks and waves.
//
// The query heads that share a KV head are stacked, token after token, so that one read of a key serves them all and a
// decoding row still fills part of a matrix tile.
//
// A team of waves takes 16 queries. For a prompt each wave is a team. For a few rows the whole block is: its members
// score a quarter of the keys each, pool their weights, and weigh a quarter of the columns each. The sums' order is the
// same.

#include "backends/gpu/kernels/fresh_heads.h"

namespace lanefold::gpu::attention {

constexpr int kWaves = 4;
constexpr int kThreads = kWaves * kWaveLanes;
constexpr int kTeamQueries = 16;
constexpr int kPaneColumns = 64;
constexpr int kSpanTiles = kSpanTokens / 16;
constexpr int kMostFreshHeads = 12;  // that a block rotates for itself: its queries, a key and a value
constexpr int kLaneRows = FragmentLayout::kLaneRows;
constexpr int kLaneNumbers = FragmentLayout::kLaneNumbers;

struct ScoringArguments {
  BatchView batch;
  const uint16_t* queries;
  PagedCache cache;
  int group;  // query heads to a KV head
  float scale;
  int window;  // larger than any position if there is none
  float soft_cap;
  float capped_scale;       // 2 * scale / soft_cap
  int rows;                 // of the step, so no key further back than this is written in it
  AppendArguments fresh{};  // if it has a `qkv`, the step's one row has yet to be rotated and appended
};

/// Consecutive stacked queries of one sequence and one KV head.
struct QueryTile {
  int first_row;  // of the batch; its first head is stacked query 0
  Row row;        // that row
  int kv_head;
  int first;
  int count;

  DEVICE int position(const ScoringArguments& a, int query) const { return row.position + (first + query) / a.group; }
  DEVICE int head(const ScoringArguments& a, int query) const { return kv_head * a.group + (first + query) % a.group; }
  /// Counts heads from the start of the batch.
  DEVICE size_t index(const ScoringArguments& a, int query) const {
    return static_cast<size_t>(first_row + (first + query) / a.group) * a.group * a.cache.heads + head(a, query);
  }

  /// The positions that any of the queries sees.
  DEVICE int first_key(const ScoringArguments& a) const { return std::max(position(a, 0) + 1 - a.window, 0); }
  DEVICE int last_key(const ScoringArguments& a) const { return position(a, count - 1); }
};

/// How a block's waves share the work, kMembers to a team.
template <int kMembers>
struct Teams {
  static constexpr int kQueries = kWaves / kMembers * kTeamQueries;  // of the block
  static constexpr int kKeyTiles = kSpanTokens / 16 / kMembers;      // of a span, that one wave scores
  static constexpr int kPaneTiles = kPaneColumns / 16 / kMembers;    // of a pane, that one wave weighs

  DEVICE static int member() { return wave_index() % kMembers; }
  DEVICE static int first_query() { return wave_index() / kMembers * kTeamQueries; }
  DEVICE static int first_key() { return member() * kKeyTiles * 16; }
  /// Which of the block's queries this lane's r-th row is.
  DEVICE static int query(int r) { return first_query() + FragmentLayout::row(lane_index(), r); }
  /// The first column of this wave's c-th tile of a state.
  DEVICE static int column(int c) { return member() * kPaneTiles * 16 + column_step(c); }
  DEVICE static int column_step(int c) { return c / kPaneTiles * kPaneColumns + c % kPaneTiles * 16; }
};

/// This lane's queries, as QueryTile::index counts them. That takes divisions, which a step of a few rows should make
/// before its inputs come.
template <class Team>
struct LaneQueries {
  static constexpr int kNone = -1;
  int at[kLaneRows];

  LaneQueries() = default;
  DEVICE LaneQueries(const ScoringArguments& a, const QueryTile& tile) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r)
      at[r] = settled(Team::query(r) < tile.count ? static_cast<int>(tile.index(a, Team::query(r))) : int{kNone});
  }
};

}  // namespace lanefold::gpu::attention
