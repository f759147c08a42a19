#pragma once

// The attention of one block's queries over spans of keys, which every attention kernel is built on.
//
// The query heads that share a KV head are stacked, token after token, so that one read of a key serves them all and a
// decoding row still fills part of a matrix tile. Keys and values pass through a ring in panes of one span by 64
// columns. Cutting the values by columns means that a pane completes its part of the span's state, which can be handed
// on at once and needs no second set of sums.
//
// A team of waves takes 16 queries. For a prompt each wave is a team. For a few rows the whole block is: its members
// score a quarter of the keys each, pool their weights, and weigh a quarter of the columns each. The sums' order is the
// same.

#include <cfloat>

#include "backends/gpu/kernels/paged_cache.h"

namespace lanefold::gpu::attention {

constexpr int kWaves = 4;
constexpr int kThreads = kWaves * kWaveLanes;
constexpr int kTeamQueries = 16;
constexpr int kPaneColumns = 64;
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
  int rows;  // of the step, so no key further back than this is written in it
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
  /// Which of the block's queries this lane's r-th row is.
  DEVICE static int query(int r) { return first_query() + FragmentLayout::row(lane_index(), r); }
  /// The first column of this wave's c-th tile of a state.
  DEVICE static int column(int c) {
    return c / kPaneTiles * kPaneColumns + (member() * kPaneTiles + c % kPaneTiles) * 16;
  }
};

using Pane = SharedTile<kSpanTokens>;
constexpr int kSpanTiles = kSpanTokens / 16;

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
  /// What the members of a team tell each other, lane by lane. Its size is the same for all of a platform's targets,
  /// since the host must know it.
  struct Pool {
    static constexpr int kMostLanes = 64;
    alignas(16) std::byte weight_bytes[kSpanTiles][sizeof(uint16_t) * kTileNumbers];
    float tops[kLaneRows][kMembers][kMostLanes];
    float totals[kLaneRows][kMembers][kMostLanes];

    DEVICE Left& weights(int tile) { return reinterpret_cast<Left*>(weight_bytes[tile])[lane_index() % kHolders]; }
  };
  struct NoPool {};

 public:
  using Team = Teams<kMembers>;
  static constexpr int kColumnTiles = kValuePanes * Team::kPaneTiles;

  using Queries = SharedTile<Team::kQueries>;
  static constexpr int kStages =
      std::min(kCopiesOverlap ? 4 : 2, static_cast<int>((kSharedBytes - kPanes * sizeof(Queries)) / sizeof(Pane)));
  struct Shared {
    Queries queries[kPanes];
    Pane ring[kStages];
    [[no_unique_address]] std::conditional_t<(kMembers > 1), Pool, NoPool> pool;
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
        last_key_(tile.last_key(a)) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) positions_[r] = tile.position(a, std::min(Team::query(r), tile.count - 1));
    find_keys(first_span * kSpanTokens);
    if (kMembers > 1) prefetch_span();
    if constexpr (kEarlyPanes > 0) fetch_early_panes(false);
  }

  /// For each span in turn, calls `consumer.begin(span, log_sums)` with this lane's rows, and then
  /// `consumer.take(c, state)` with each of this wave's tiles of the normalised state.
  template <class Consumer>
  DEVICE void run(Consumer& consumer) {
    fetch_queries();
    if constexpr (kEarlyPanes > 0) fetch_early_panes(true);
    UNROLL
    for (; fetched_ < kEarlyPanes; ++fetched_) commit_copies();
    UNROLL
    for (int i = kEarlyPanes; i < kStages - 1; ++i) fetch_next_pane();
    const bool has_queries = kMembers > 1 || Multiplier::kRunsApart || Team::first_query() < tile_.count;
    for (int span = first_span_; span * kSpanTokens <= last_key_; span += stride_) {
      Scores scores;
      UNROLL
      for (int pane = 0; pane < kPanes; ++pane) {
        const Pane& keys = next_pane();
        if (has_queries) {
          Multiplier::template score<kType>(scores, shared().queries[pane], Team::first_query(), keys, first_own_key());
        }
        await_product(scores);
      }
      Softmax softmax{};  // if it were left unset, the last span's would be kept in registers until here
      if (has_queries) exponentiate(scores, span * kSpanTokens + first_own_key(), softmax);
      UNROLL
      for (int pane = 0; pane < kValuePanes; ++pane) {
        const Pane& values = next_pane();
        if (!has_queries) continue;
        if (pane == 0) {
          complete(softmax);
          consumer.begin(span, softmax.log_sums);
        }
        weigh(softmax, values, pane, consumer);
      }
    }
  }

 private:
  static constexpr int kPassRows = kThreads / Pane::kChunks;  // that the block copies at once
  static constexpr int kPasses = kSpanTokens / kPassRows;
  /// For a few rows, the first span's older keys and values come before await_inputs().
  static constexpr int kEarlyPanes = kMembers > 1 && kCopiesOverlap ? std::min(kStages - 1, kPanes + kValuePanes) : 0;
  static constexpr uint32_t kUnseen = UINT32_MAX;
  using Scores = Sums[Team::kKeyTiles];

  struct Softmax {
    Left weights[kSpanTiles];  // exp(score - top)
    float tops[kLaneRows];
    float totals[kLaneRows][kWaves] = {};  // of this lane's weights in each quarter of the span
    float normalisers[kLaneRows];
    float log_sums[kLaneRows];
  };

  DEVICE static Shared& shared() { return shared_memory<Shared>(); }
  DEVICE static int first_own_key() { return Team::member() * Team::kKeyTiles * 16; }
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
    const bool present = key_row != kUnseen && column < a_.cache.head_size;
    copy_async(pane.at(row, place), present ? a_.cache.in_row(half, key_row) + column : a_.cache.numbers, present);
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

  DEVICE void fetch_next_pane() {
    const int first = (first_span_ + fetched_ / (kPanes + kValuePanes) * stride_) * kSpanTokens;
    if (first <= last_key_) {
      const int turn = fetched_ % (kPanes + kValuePanes);
      if (fetched_ > 0 && turn == 0) find_keys(first);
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

  DEVICE const Pane& next_pane() {
    await_copies<kStages - 2>();
    Multiplier::publish_copies();
    sync_block();  // the oldest pane is full, and every wave has left the one that is refilled next
    if constexpr (Multiplier::kRunsApart) return shared().ring[(fetched_ + 1) % kStages];
    fetch_next_pane();
    return shared().ring[fetched_ % kStages];
  }

  /// A product that runs apart hides the work of fetching.
  template <int kTiles>
  DEVICE void await_product(Sums (&sums)[kTiles]) {
    if constexpr (Multiplier::kRunsApart) {
      fetch_next_pane();
      Multiplier::await(sums);
    }
  }

  /// Calls `visit(score, lane's row, key tile, key)`, counting from this wave's first key.
  template <class Visit>
  DEVICE static void for_each_score(Scores& scores, Visit visit) {
    UNROLL
    for (int t = 0; t < Team::kKeyTiles; ++t) {
      UNROLL
      for (int i = 0; i < kLaneNumbers; ++i) {
        visit(scores[t].at[i], FragmentLayout::lane_row(i), t, t * 16 + sum_column(i));
      }
    }
  }

  /// Scales, caps and masks. Scores come out in units of ln 2, which is what the device exponentiates.
  DEVICE void shape_scores(Scores& scores, int first_key) const {
    if (a_.soft_cap > 0) {
      const float inner = 2 * a_.scale / a_.soft_cap;
      for_each_score(scores, [&](float& score, int, int, int) {
        score = a_.soft_cap * kLog2E * (1 - fast_divide(2, 1 + fast_exp(score * inner)));  // the last factor is tanh
      });
    } else {
      for_each_score(scores, [&](float& score, int, int, int) { score *= a_.scale * kLog2E; });
    }
    if (first_key + Team::kKeyTiles * 16 - 1 > positions_[0] || first_key <= positions_[kLaneRows - 1] - a_.window) {
      for_each_score(scores, [&](float& score, int r, int, int key) {
        if (static_cast<unsigned>(positions_[r] - first_key - key) >= static_cast<unsigned>(a_.window))
          score = -kInfinity;
      });
    }
  }

  /// Gives the tops, and this wave's weights and totals.
  DEVICE void exponentiate(Scores& scores, int first_key, Softmax& softmax) const {
    shape_scores(scores, first_key);
    auto& tops = softmax.tops;
    UNROLL
    for (float& top : tops) top = -FLT_MAX;  // finite, so that a row with no key gets weights of 0 and not NaN
    for_each_score(scores, [&](float score, int r, int, int) { tops[r] = fmaxf(tops[r], score); });
    UNROLL
    for (float& top : tops) top = across_row(top, Max());
    if constexpr (kMembers > 1) pool_tops(tops);
    for_each_score(scores, [&](float& score, int r, int t, int) {
      softmax.totals[r][t * kWaves / kSpanTiles] += score = fast_exp2(score - tops[r]);
    });
    UNROLL
    for (int t = 0; t < Team::kKeyTiles; ++t) softmax.weights[t] = to_left<kType>(scores[t]);
    if constexpr (kMembers > 1) {
      Pool& pool = shared().pool;
      UNROLL
      for (int t = 0; t < Team::kKeyTiles; ++t) {
        if (lane_index() < kHolders) pool.weights(first_own_key() / 16 + t) = softmax.weights[t];
      }
      UNROLL
      for (int r = 0; r < kLaneRows; ++r) pool.totals[r][Team::member()][lane_index()] = softmax.totals[r][0];
    }
  }

  DEVICE static void pool_tops(float (&tops)[kLaneRows]) {
    auto& pooled = shared().pool.tops;
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) pooled[r][Team::member()][lane_index()] = tops[r];
    sync_block();
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      UNROLL
      for (const auto& members : pooled[r]) tops[r] = fmaxf(tops[r], members[lane_index()]);
    }
  }

  /// A barrier lies between exponentiate() and this.
  DEVICE static void complete(Softmax& softmax) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      auto& quarters = softmax.totals[r];
      if constexpr (kMembers > 1) {
        UNROLL
        for (int member = 0; member < kMembers; ++member)
          quarters[member] = shared().pool.totals[r][member][lane_index()];
      }
      const float total = across_row((quarters[0] + quarters[1]) + (quarters[2] + quarters[3]), Sum());
      softmax.normalisers[r] = total == 0 ? 0 : fast_divide(1, total);
      softmax.log_sums[r] = (softmax.tops[r] + fast_log2(total)) * (1 / kLog2E);
    }
    if constexpr (kMembers > 1) {
      UNROLL
      for (int t = 0; t < kSpanTiles; ++t) softmax.weights[t] = shared().pool.weights(t);
    }
  }

  template <class Consumer>
  DEVICE void weigh(const Softmax& softmax, const Pane& values, int pane, Consumer& consumer) {
    Sums state[Team::kPaneTiles];
    Multiplier::template weigh<kType>(state, softmax.weights, values, Team::column(0));
    await_product(state);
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
  int fetched_ = 0;             // panes
};

}  // namespace lanefold::gpu::attention
