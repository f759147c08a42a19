#pragma once

// The attention of one block's queries over spans of keys, which every attention kernel is built on.
//
// Keys and values pass through a ring in panes of one span by 64 columns. Cutting the values by columns means that a
// pane completes its part of the span's state, which can be handed on at once and needs no second set of sums.

#include "backends/gpu/kernels/span_softmax.h"

namespace lanefold::gpu::attention {

using Pane = SharedTile<kSpanTokens>;

/// The two products, by each wave for itself.
struct WaveMultiplier {
  /// Whether all waves must take part in a product, which then runs apart from them until await().
  static constexpr bool kRunsApart = false;

  /// Comes between a thread's copies and the barrier before their use.
  DEVICE static void publish_copies() {}

  template <DType kType, int kTiles, class Queries>
  DEVICE static void score(Sums (&scores)[kTiles], const Queries& queries, int first_query, const Pane& keys,
                           int first_key) {
    UNROLL
    for (int column = 0; column < kPaneColumns; column += 16) {
      const Left left = load_left(queries, first_query, column);
      UNROLL
      for (int t = 0; t < kTiles; ++t)
        multiply_add<kType>(scores[t], left, load_right(keys, first_key + t * 16, column));
    }
  }

  template <DType kType, int kTiles>
  DEVICE static void weigh(Sums (&state)[kTiles], const Left (&weights)[kSpanTiles], const Pane& values,
                           int first_column) {
    UNROLL
    for (int t = 0; t < kSpanTiles; ++t) {
      UNROLL
      for (int c = 0; c < kTiles; ++c) {
        multiply_add<kType>(state[c], weights[t], load_right_transposed(values, t * 16, first_column + c * 16));
      }
    }
  }
};

/// kPanes panes make a head, padded with zeros. Of the values, a run takes kValuePanes.
template <DType kType, int kPanes, int kMembers, int kValuePanes = kPanes, class Multiplier = WaveMultiplier>
class Attender {
 public:
  using Team = Teams<kMembers>;
  using Softmax = SpanSoftmax<kType, kMembers>;
  static constexpr int kColumnTiles = kValuePanes * Team::kPaneTiles;

  using Queries = SharedTile<Team::kQueries>;
  static constexpr int kStages =
      std::min(kCopiesOverlap ? 4 : 2, static_cast<int>((kSharedBytes - kPanes * sizeof(Queries)) / sizeof(Pane)));
  struct Shared {
    Queries queries[kPanes];
    Pane ring[kStages];
    [[no_unique_address]] typename Softmax::Pool pool;
  };

  /// Takes the spans `first_span`, `first_span + stride`, ... up to the tile's last key. It may precede await_inputs().
  DEVICE Attender(const ScoringArguments& a, const QueryTile& tile, int first_span, int stride,
                  int first_value_pane = 0)
      : a_(a),
        tile_(tile),
        first_span_(first_span),
        stride_(stride),
        first_value_pane_(first_value_pane),
        first_key_(tile.first_key(a)),
        last_key_(tile.last_key(a)),
        fetched_key_(first_span * kSpanTokens) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) positions_[r] = tile.position(a, std::min(Team::query(r), tile.count - 1));
    find_keys(fetched_key_);
    if (kMembers > 1) prefetch_span();
    if constexpr (kEarlyPanes > 0) fetch_early_panes(false);
  }

  /// Calls await_inputs(), and then brings in what depends on the step.
  DEVICE void await_step(bool appends) {
    if constexpr (kMembers > 1 && kPanes <= kUsualHeadSize / kPaneColumns) {
      if (appends) return append_own_heads();
    }
    await_inputs();
    fetch_step();
  }

  DEVICE void fetch_step() {
    fetch_queries();
    if constexpr (kEarlyPanes > 0) fetch_early_panes(true);
  }

  /// After either of those. For each span in turn, calls `consumer.begin(span, log_sums)` with this lane's rows, and
  /// then `consumer.take(c, state)` with each of this wave's tiles of the normalised state.
  template <class Consumer>
  DEVICE void run(Consumer& consumer) {
    UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch_next_pane(i);
    const bool has_queries = kMembers > 1 || Multiplier::kRunsApart || Team::first_query() < tile_.count;
    for (int span = first_span_; span * kSpanTokens <= last_key_; span += stride_) {
      typename Softmax::Scores scores;
      UNROLL
      for (int pane = 0; pane < kPanes; ++pane) {
        const Pane& keys = next_pane(pane);
        if (has_queries) {
          Multiplier::template score<kType>(scores, shared().queries[pane], Team::first_query(), keys,
                                            Team::first_key());
        }
        await_product(scores, pane);
      }
      Softmax softmax{};  // if it were left unset, the last span's would be kept in registers until here
      if (has_queries)
        softmax.exponentiate(a_, positions_, scores, span * kSpanTokens + Team::first_key(), shared().pool);
      UNROLL
      for (int pane = 0; pane < kValuePanes; ++pane) {
        const Pane& values = next_pane(kPanes + pane);
        if (!has_queries) continue;
        if (pane == 0) {
          softmax.complete(shared().pool);
          consumer.begin(span, softmax.log_sums);
        }
        weigh(softmax, values, pane, consumer);
      }
    }
  }

 private:
  static constexpr int kPassRows = kThreads / Pane::kChunks;  // that the block copies at once
  static constexpr int kPasses = kSpanTokens / kPassRows;
  static constexpr int kTurns = kPanes + kValuePanes;  // the panes of a span
  /// For a few rows, the first span's older keys and values come before await_inputs().
  static constexpr int kEarlyPanes = kMembers > 1 && kCopiesOverlap ? std::min(kStages, kTurns) : 0;
  static constexpr uint32_t kUnseen = UINT32_MAX;

  DEVICE static Shared& shared() { return shared_memory<Shared>(); }
  DEVICE static int copied_row(int pass) { return pass * kPassRows + thread_index() / Pane::kChunks; }
  DEVICE static int copied_column() { return thread_index() % Pane::kChunks * 8; }

  DEVICE void fetch_queries() const {
    for (int query = copied_row(0); query < round_up(tile_.count, kTeamQueries); query += kPassRows) {
      const uint16_t* head = a_.queries + tile_.index(a_, std::min(query, tile_.count - 1)) * a_.cache.head_size;
      UNROLL
      for (int pane = 0; pane < kPanes; ++pane) {
        const int column = pane * kPaneColumns + copied_column();
        const bool present = column < a_.cache.head_size;
        copy_async(shared().queries[pane].at(query, copied_column()), head + (present ? column : 0), present);
      }
    }
  }

  DEVICE static int spare_query() {
    static_assert(kMostFreshHeads - 2 + kWaves <= kTeamQueries);
    return kTeamQueries - 1 - wave_index();
  }

  /// Where a column lies in shared memory, in numbers: of a query, or of the newest key (-2) or value (-1). What has no
  /// place there goes to a spare query of the wave's own.
  DEVICE int shared_place(int item, unsigned column) const {
    constexpr int kQueryNumbers = sizeof(Queries) / sizeof(uint16_t);
    constexpr int kPaneNumbers = sizeof(Pane) / sizeof(uint16_t);
    const int pane = static_cast<int>(column / kPaneColumns);
    const int turn = (item + 2) * kPanes + pane;
    const bool is_early = item < 0 && turn < kEarlyPanes && last_key_ / kSpanTokens == first_span_;
    const int row = is_early ? last_key_ % kSpanTokens : item >= 0 ? item : spare_query();
    return (is_early ? kPanes * kQueryNumbers + turn * kPaneNumbers : pane * kQueryNumbers) +
           Pane::place(row, static_cast<int>(column % kPaneColumns));
  }

  /// Puts the queries straight into shared memory. The block that has the newest key makes it and its value too, and
  /// puts them into such panes as came early. A wave takes one of the two, or else every fourth query.
  DEVICE void append_own_heads() const {
    using Heads = FreshHeads<kPanes * kPaneColumns, kMostFreshHeads / kWaves>;
    const bool appends = (last_key_ / kSpanTokens - first_span_) % stride_ == 0;
    const auto item_of = [](int i) { return i * kWaves + wave_index() - 2; };  // -2 is the key, and -1 the value
    const Heads heads(a_.fresh, a_.cache, 0, tile_.row, [&](int i) {
      const int item = item_of(i);
      if (lane_index() >= kGroupLanes || item >= a_.group || (item < 0 && !appends)) return int{Heads::kNoHead};
      return item >= 0 ? tile_.kv_head * a_.group + item
                       : a_.fresh.query_heads + (item + 2) * a_.cache.heads + tile_.kv_head;
    });
    int places[kMostFreshHeads / kWaves][Heads::kLaneColumns];
    UNROLL
    for (int i = 0; i < kMostFreshHeads / kWaves; ++i) {
      UNROLL
      for (int j = 0; j < Heads::kLaneColumns; ++j)
        places[i][j] = settled(shared_place(heads.has(i) ? item_of(i) : spare_query(), heads.column(j)));
    }
    await_inputs();
    heads.deliver(kType, [&](int i, int j, uint16_t bits) { (&shared_memory<uint16_t>())[places[i][j]] = bits; });
    sync_block();
  }

  /// Looks up the keys that this thread copies of the span from `first`.
  DEVICE void find_keys(int first) {
    UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int key = first + copied_row(pass);
      const bool seen = key >= first_key_ && key <= last_key_;
      key_rows_[pass] = seen ? a_.cache.key_row(tile_.kv_head, a_.batch.slot_of(tile_.row, key)) : kUnseen;
    }
  }

  /// Only into the cache, since the kernel before may still be writing the newest keys.
  DEVICE void prefetch_span() const {
    const int line = thread_index() % Pane::kChunks;
    const int column = line / 2 * kPaneColumns;
    UNROLL
    for (const uint32_t row : key_rows_) {
      if (row != kUnseen && column < a_.cache.head_size) {
        prefetch(a_.cache.in_row(static_cast<PagedCache::Half>(line % 2), row) + column);
      }
    }
  }

  /// Panes come span by span, keys before values; `turn` counts a span's. Slots that no query sees become zeros, since
  /// they may hold NaN.
  DEVICE void copy_chunk(Pane& pane, int turn, int row, int place, uint32_t key_row) const {
    const auto half = static_cast<PagedCache::Half>(turn / kPanes);
    const int column = (turn / kPanes * first_value_pane_ + turn % kPanes) * kPaneColumns + place;
    const uint16_t* in_first_row = a_.cache.in_row(half, 0) + std::min(column, a_.cache.head_size - 8);
    copy_async(pane.at(row, place), in_first_row + a_.cache.numbers_in(key_row != kUnseen ? key_row : 0),
               key_row != kUnseen && column < a_.cache.head_size);
  }

  /// Either the keys that this step may write, or all the others.
  DEVICE void fetch_early_panes(bool newest) const {
    if (first_span_ * kSpanTokens > last_key_) return;
    UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int key = first_span_ * kSpanTokens + copied_row(pass);
      if (newest != (key_rows_[pass] != kUnseen && key > last_key_ - a_.rows)) continue;
      UNROLL
      for (int turn = 0; turn < kEarlyPanes; ++turn) {
        copy_chunk(shared().ring[turn], turn, copied_row(pass), copied_column(), key_rows_[pass]);
      }
    }
  }

  /// The turns here and below are constants, so that only a span's first has code to find keys. They may run on into
  /// later spans.
  DEVICE void fetch_next_pane(int later_turn) {
    const int turn = later_turn % kTurns;
    const bool begins_span = later_turn > 0 && turn == 0;
    if (begins_span) fetched_key_ += stride_ * kSpanTokens;
    if (fetched_key_ <= last_key_ && (later_turn >= kEarlyPanes || static_cast<int>(fetched_) >= kEarlyPanes)) {
      if (begins_span) find_keys(fetched_key_);
      const int first_row = pinned(copied_row(0));
      const int place = pinned(copied_column());
      Pane& pane = shared().ring[fetched_ % kStages];
      UNROLL
      for (int pass = 0; pass < kPasses; ++pass)
        copy_chunk(pane, turn, first_row + pass * kPassRows, place, key_rows_[pass]);
    }
    commit_copies();
    ++fetched_;
  }

  DEVICE const Pane& next_pane(int turn) {
    await_copies<kStages - 2>();
    Multiplier::publish_copies();
    sync_block();  // the oldest pane is full, and every wave has left the one that is refilled next
    if constexpr (Multiplier::kRunsApart) return shared().ring[(fetched_ + 1) % kStages];
    fetch_next_pane(turn + kStages - 1);
    return shared().ring[fetched_ % kStages];
  }

  /// A product that runs apart hides the work of fetching.
  template <int kTiles>
  DEVICE void await_product(Sums (&sums)[kTiles], int turn) {
    if constexpr (Multiplier::kRunsApart) {
      fetch_next_pane(turn + kStages - 1);
      Multiplier::await(sums);
    }
  }

  template <class Consumer>
  DEVICE void weigh(const Softmax& softmax, const Pane& values, int pane, Consumer& consumer) {
    Sums state[Team::kPaneTiles];
    Multiplier::template weigh<kType>(state, softmax.weights, values, Team::column(0));
    await_product(state, kPanes + pane);
    UNROLL
    for (int c = 0; c < Team::kPaneTiles; ++c) {
      UNROLL
      for (int i = 0; i < kLaneNumbers; ++i) state[c].at[i] *= softmax.normalisers[FragmentLayout::lane_row(i)];
      consumer.take(pane * Team::kPaneTiles + c, state[c]);
    }
  }

  const ScoringArguments& a_;
  const QueryTile& tile_;
  int first_span_;
  int stride_;
  int first_value_pane_;
  int first_key_;
  int last_key_;
  int positions_[kLaneRows];    // rising
  uint32_t key_rows_[kPasses];  // of the span that is being fetched
  int fetched_key_;             // its first
  unsigned fetched_ = 0;        // panes
};

}  // namespace lanefold::gpu::attention
