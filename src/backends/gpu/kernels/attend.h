#pragma once

// The attention of one block's queries over spans of keys, which every attention kernel is built on.
//
// The query heads that share a KV head are stacked, token after token, so that one read of a key serves them all and a
// decoding row still fills part of a matrix tile. Each wave takes 16 queries. Keys and values pass through a ring in
// slabs of one span by 64 columns. Cutting the values by columns means that a slab completes its part of the span's
// state, which can be handed on at once and needs no second set of sums.

#include <cfloat>

#include "backends/gpu/kernels/paged_cache.h"

namespace lanefold::gpu::attention {

constexpr int kWaves = 4;  // a decoding row keeps one busy, and the others help to copy
constexpr int kThreads = kWaves * kWaveLanes;
constexpr int kWaveQueries = 16;
constexpr int kQueries = kWaves * kWaveQueries;
constexpr int kSlabColumns = 64;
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

/// Which of its block's queries this lane's r-th row is.
DEVICE int lane_query(int r) { return wave_index() * kWaveQueries + FragmentLayout::row(lane_index(), r); }

/// kSlabs slabs make a head, padded with zeros. Of the values, a run takes kValueSlabs.
template <DType kType, int kSlabs, int kValueSlabs = kSlabs>
class Attender {
 public:
  static constexpr int kColumnTiles = kValueSlabs * kSlabColumns / 16;

  using Slab = SharedTile<kSpanTokens>;
  static constexpr int kStages = std::min(
      kCopiesOverlap ? 4 : 2, static_cast<int>((kSharedBytes - kSlabs * sizeof(SharedTile<kQueries>)) / sizeof(Slab)));
  struct Shared {
    SharedTile<kQueries> queries[kSlabs];
    Slab ring[kStages];
  };

  /// Takes the spans `first_span`, `first_span + stride`, ... up to the tile's last key.
  DEVICE Attender(const ScoringArguments& a, const QueryTile& tile, int first_span, int stride,
                  int first_value_slab = 0)
      : a_(a),
        tile_(tile),
        first_span_(first_span),
        stride_(stride),
        first_value_slab_(first_value_slab),
        first_key_(tile.first_key(a)),
        last_key_(tile.last_key(a)) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) positions_[r] = tile.position(a, std::min(lane_query(r), tile.count - 1));
  }

  /// For each span in turn, calls `consumer.begin(span, log_sums)` with this lane's rows, and then
  /// `consumer.take(column_tile, state)` with each 16 columns of the normalised state.
  template <class Consumer>
  DEVICE void run(Consumer& consumer) {
    fetch_queries();
    for (int i = 0; i < kStages - 1; ++i) fetch_next_slab();
    const bool has_queries = wave_index() * kWaveQueries < tile_.count;
    for (int span = first_span_; span * kSpanTokens <= last_key_; span += stride_) {
      Sums scores[kKeyTiles];
      UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        const Slab& keys = next_slab();
        if (has_queries) score(scores, shared().queries[slab], keys);
      }
      Softmax softmax{};  // if it were left unset, the last span's would be kept in registers until here
      if (has_queries) {
        softmax = take_softmax(scores, span * kSpanTokens);
        consumer.begin(span, softmax.log_sums);
      }
      UNROLL
      for (int slab = 0; slab < kValueSlabs; ++slab) {
        const Slab& values = next_slab();
        if (has_queries) weigh(softmax, values, slab, consumer);
      }
    }
  }

 private:
  static constexpr int kKeyTiles = kSpanTokens / 16;
  static constexpr int kSlabTiles = kSlabColumns / 16;
  static constexpr int kPassRows = kThreads / Slab::kChunks;  // that the block copies at once

  struct Softmax {
    Left weights[kKeyTiles];  // exp(score - the span's greatest)
    float normalisers[kLaneRows];
    float log_sums[kLaneRows];
  };

  DEVICE static Shared& shared() { return shared_memory<Shared>(); }
  DEVICE static int copied_row(int pass) { return pass * kPassRows + thread_index() / Slab::kChunks; }
  DEVICE static int copied_column() { return thread_index() % Slab::kChunks * 8; }

  DEVICE void fetch_queries() const {
    for (int pass = 0; pass * kPassRows < round_up(tile_.count, kWaveQueries); ++pass) {
      const int query = copied_row(pass);
      const uint16_t* head = a_.queries + tile_.index(a_, std::min(query, tile_.count - 1)) * a_.cache.head_size;
      UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        const int column = slab * kSlabColumns + copied_column();
        const bool present = column < a_.cache.head_size;
        copy_async(shared().queries[slab].at(query, copied_column()), head + (present ? column : 0), present);
      }
    }
  }

  /// Slabs come span by span, keys before values. Slots that no query sees become zeros, since they may hold NaN.
  DEVICE void fetch_next_slab() {
    const int first = (first_span_ + fetched_ / (kSlabs + kValueSlabs) * stride_) * kSpanTokens;
    if (first <= last_key_) {
      const int turn = fetched_ % (kSlabs + kValueSlabs);
      const auto half = static_cast<PagedCache::Half>(turn / kSlabs);
      const int first_row = pinned(copied_row(0));
      const int place = pinned(copied_column());
      const int column = (turn / kSlabs * first_value_slab_ + turn % kSlabs) * kSlabColumns + place;
      constexpr int kPasses = kSpanTokens / kPassRows;
      int slots[kPasses];
      UNROLL
      for (int pass = 0; pass < kPasses; ++pass) {
        const int key = first + first_row + pass * kPassRows;
        slots[pass] = key >= first_key_ && key <= last_key_ && column < a_.cache.head_size
                          ? a_.batch.slot_of(tile_.row, key)
                          : -1;
      }
      Slab& slab = shared().ring[fetched_ % kStages];
      UNROLL
      for (int pass = 0; pass < kPasses; ++pass) {
        const bool present = slots[pass] >= 0;
        copy_async(slab.at(first_row + pass * kPassRows, place),
                   present ? a_.cache.at(half, tile_.kv_head, slots[pass]) + column : a_.cache.numbers, present);
      }
    }
    commit_copies();
    ++fetched_;
  }

  DEVICE const Slab& next_slab() {
    await_copies<kStages - 2>();
    sync_block();  // the oldest slab is full, and every wave has left the one that is refilled next
    fetch_next_slab();
    return shared().ring[fetched_ % kStages];
  }

  DEVICE static void score(Sums (&scores)[kKeyTiles], const SharedTile<kQueries>& queries, const Slab& keys) {
    UNROLL
    for (int column = 0; column < kSlabColumns; column += 16) {
      const Left left = load_left(queries, wave_index() * kWaveQueries, column);
      UNROLL
      for (int t = 0; t < kKeyTiles; ++t) multiply_add<kType>(scores[t], left, load_right(keys, t * 16, column));
    }
  }

  /// Calls `visit(score, lane's row, key within the span)`.
  template <class Visit>
  DEVICE static void for_each_score(Sums (&scores)[kKeyTiles], Visit visit) {
    UNROLL
    for (int t = 0; t < kKeyTiles; ++t) {
      UNROLL
      for (int i = 0; i < kLaneNumbers; ++i)
        visit(scores[t].at[i], FragmentLayout::lane_row(i), t * 16 + sum_column(i));
    }
  }

  /// Scales, caps and masks. Scores come out in units of ln 2, which is what the device exponentiates.
  DEVICE void shape_scores(Sums (&scores)[kKeyTiles], int first_key) const {
    if (a_.soft_cap > 0) {
      const float inner = 2 * a_.scale / a_.soft_cap;
      for_each_score(scores, [&](float& score, int, int) {
        score = a_.soft_cap * kLog2E * (1 - fast_divide(2, 1 + fast_exp(score * inner)));  // the last factor is tanh
      });
    } else {
      for_each_score(scores, [&](float& score, int, int) { score *= a_.scale * kLog2E; });
    }
    if (first_key + kSpanTokens - 1 > positions_[0] || first_key <= positions_[kLaneRows - 1] - a_.window) {
      for_each_score(scores, [&](float& score, int r, int key) {
        if (static_cast<unsigned>(positions_[r] - first_key - key) >= static_cast<unsigned>(a_.window))
          score = -kInfinity;
      });
    }
  }

  DEVICE Softmax take_softmax(Sums (&scores)[kKeyTiles], int first_key) const {
    shape_scores(scores, first_key);
    float tops[kLaneRows];
    float totals[kLaneRows] = {};
    UNROLL
    for (float& top : tops) top = -FLT_MAX;  // finite, so that a row with no key gets weights of 0 and not NaN
    for_each_score(scores, [&](float score, int r, int) { tops[r] = fmaxf(tops[r], score); });
    UNROLL
    for (float& top : tops) top = across_row(top, Max());
    for_each_score(scores, [&](float& score, int r, int) { totals[r] += score = fast_exp2(score - tops[r]); });

    Softmax softmax;
    UNROLL
    for (int t = 0; t < kKeyTiles; ++t) softmax.weights[t] = to_left<kType>(scores[t]);
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const float total = across_row(totals[r], Sum());
      softmax.normalisers[r] = total == 0 ? 0 : fast_divide(1, total);
      softmax.log_sums[r] = (tops[r] + fast_log2(total)) * (1 / kLog2E);
    }
    return softmax;
  }

  template <class Consumer>
  DEVICE static void weigh(const Softmax& softmax, const Slab& values, int slab, Consumer& consumer) {
    Sums state[kSlabTiles];
    UNROLL
    for (int t = 0; t < kKeyTiles; ++t) {
      UNROLL
      for (int c = 0; c < kSlabTiles; ++c) {
        multiply_add<kType>(state[c], softmax.weights[t], load_right_transposed(values, t * 16, c * 16));
      }
    }
    UNROLL
    for (int c = 0; c < kSlabTiles; ++c) {
      UNROLL
      for (int i = 0; i < kLaneNumbers; ++i) state[c].at[i] *= softmax.normalisers[FragmentLayout::lane_row(i)];
      consumer.take(slab * kSlabTiles + c, state[c]);
    }
  }

  const ScoringArguments& a_;
  const QueryTile& tile_;
  int first_span_;
  int stride_;
  int first_value_slab_;
  int first_key_;
  int last_key_;
  int positions_[kLaneRows];  // rising
  int fetched_ = 0;           // slabs
};

}  // namespace lanefold::gpu::attention
