#pragma once

// Heads on their way from the QKV projection to the queries and the cache. A group of 32 lanes takes a few heads of one
// row, and a lane a few pairs of each. The kernel that stands alone and the attention that folds it in both use this,
// so their bits agree.

#include "backends/gpu/kernels/norm_row.h"
#include "backends/gpu/kernels/paged_cache.h"

namespace lanefold::gpu {

struct RopeArguments {
  const float* frequencies;
  int pairs;  // that are turned
  bool paired;
  float scale;
};

inline RopeArguments arguments_of(const Call& call, const Rope& rope) {
  return {call.vector(rope.frequencies), given(rope.frequencies) ? (*call.program)[rope.frequencies].rows() : 0,
          rope.paired, rope.scale};
}

/// A lane's pairs of any head at one position. The numbers that are not turned are paired with their neighbours.
template <int kLongestHead>
class HeadPairs {
  static constexpr int kLanePairs = kLongestHead / 2 / kGroupLanes;

 public:
  struct Numbers {
    float at[kLanePairs][2] = {};
  };

  /// Reads only weights, so the sines can be ready before the inputs are.
  DEVICE HeadPairs(int head_size, const RopeArguments& rope, int position) : head_size_(head_size) {
    UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      Pair& pair = pairs_[j];
      const int index = j * kGroupLanes + thread_index() % kGroupLanes;
      const bool split = index < rope.pairs && !rope.paired;
      pair.first = split ? index : 2 * index;
      pair.second = split ? index + rope.pairs : 2 * index + 1;
      if (index < rope.pairs) {
        sincosf(static_cast<float>(position) * rope.frequencies[index], &pair.sine, &pair.cosine);
        pair.sine *= rope.scale;
        pair.cosine *= rope.scale;
      }
    }
  }

  /// Gives zeros past the head's end, and for null.
  DEVICE Numbers load(const float* head) const {
    Numbers numbers;
    UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      if (head == nullptr || pairs_[j].second >= head_size_) continue;
      numbers.at[j][0] = head[pairs_[j].first];
      numbers.at[j][1] = head[pairs_[j].second];
    }
    return numbers;
  }

  /// Between them, the lanes have all kLongestHead columns.
  DEVICE int column(int j) const { return j % 2 == 0 ? pairs_[j / 2].first : pairs_[j / 2].second; }

  /// Calls `store(j, number)` for each of this lane's columns.
  template <class Store>
  DEVICE void store(const Numbers& numbers, bool turned, Store store) const {
    UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      const auto [x, y] = numbers.at[j];
      store(2 * j, turned ? x * pairs_[j].cosine - y * pairs_[j].sine : x);
      store(2 * j + 1, turned ? y * pairs_[j].cosine + x * pairs_[j].sine : y);
    }
  }

 private:
  struct Pair {
    int first = 0;
    int second = 0;
    float sine = 0;
    float cosine = 1;
  };

  int head_size_;
  Pair pairs_[kLanePairs];
};

struct AppendArguments {
  const float* qkv;
  int query_heads;
  float per_number;  // of a head
  NormArguments query_norm;
  NormArguments key_norm;
  NormArguments value_norm;
  RopeArguments rope;
  uint16_t* queries;
};

inline AppendArguments arguments_of(const Call& call, const FusedRopeQkAppend& op) {
  return {call.address<float>(op.qkv),
          op.query_heads,
          1 / static_cast<float>((*call.program)[op.cache].head_size),
          arguments_of(call, op.query_norm),
          arguments_of(call, op.key_norm),
          arguments_of(call, op.value_norm),
          arguments_of(call, op.rope),
          call.address<uint16_t>(op.out)};
}

/// Up to kHeads heads of one row, which count through its queries, keys and values.
template <int kLongestHead, int kHeads>
class FreshHeads {
 public:
  static constexpr int kNoHead = -1;
  static constexpr int kLaneColumns = kLongestHead / kGroupLanes;

  /// Takes the heads `head_of(0)`, `head_of(1)`, ... It may precede await_inputs().
  template <class HeadOf>
  DEVICE FreshHeads(const AppendArguments& a, const PagedCache& cache, int row_index, const Row& row, HeadOf head_of)
      : pairs_(cache.head_size, a.rope, row.position), size_(cache.head_size), per_number_(a.per_number) {
    UNROLL
    for (int i = 0; i < kHeads; ++i) {
      const int index = head_of(i);
      if (index == kNoHead) continue;
      Head& head = heads_[i];
      const int kv_head = index - a.query_heads;
      head.turned = kv_head < cache.heads;
      head.from = a.qkv + (static_cast<size_t>(row_index) * (a.query_heads + 2 * cache.heads) + index) * size_;
      if (kv_head < 0) {
        head.to = a.queries + (static_cast<size_t>(row_index) * a.query_heads + index) * size_;
      } else if (row.slot >= 0) {
        head.to = head.turned ? cache.at(PagedCache::keys, kv_head, row.slot)
                              : cache.at(PagedCache::values, kv_head - cache.heads, row.slot);
      }
      const NormArguments norm = kv_head < 0 ? a.query_norm : head.turned ? a.key_norm : a.value_norm;
      head.normed = norm.weight != nullptr;
      any_is_normed_ |= head.normed;
      head.epsilon = norm.epsilon;
      head.weights = pairs_.load(norm.weight);
      for_each(head.weights, [&](float& weight, int, int) { weight += norm.offset; });
    }
  }

  DEVICE bool has(int i) const { return heads_[i].from != nullptr; }
  DEVICE int column(int j) const { return pairs_.column(j); }

  /// Writes each head to its place, and calls `copy(i, j, bits)` for each of this lane's columns.
  template <class Copy>
  DEVICE void deliver(DType type, Copy copy) const {
    Numbers numbers[kHeads];
    UNROLL
    for (int i = 0; i < kHeads; ++i) numbers[i] = pairs_.load(heads_[i].from);
    if (any_is_normed_) {  // with no branch between them, the heads' sums overlap
      UNROLL
      for (int i = 0; i < kHeads; ++i) apply_norm(heads_[i], numbers[i]);
    }
    UNROLL
    for (int i = 0; i < kHeads; ++i) {
      const Head& head = heads_[i];
      pairs_.store(numbers[i], head.turned, [&](int j, float number) {
        const auto bits = static_cast<uint16_t>(to_halves(type, number, 0));
        copy(i, j, bits);
        if (head.to != nullptr && column(j) < size_) head.to[column(j)] = bits;
      });
    }
  }

 private:
  using Numbers = typename HeadPairs<kLongestHead>::Numbers;

  struct Head {
    const float* from = nullptr;
    uint16_t* to = nullptr;  // null for the keys and values of a row that only pads a graph
    bool turned = false;
    bool normed = false;
    float epsilon = 0;
    Numbers weights;
  };

  template <class Visit>
  DEVICE static void for_each(Numbers& numbers, Visit visit) {
    UNROLL
    for (int i = 0; i < kLaneColumns; ++i) visit(numbers.at[i / 2][i % 2], i / 2, i % 2);
  }

  DEVICE void apply_norm(const Head& head, Numbers& numbers) const {
    float squares = 0;
    for_each(numbers, [&](float x, int, int) { squares = fmaf(x, x, squares); });
    const float scale = fast_reciprocal_root(fmaf(across_lanes(squares, Sum()), per_number_, head.epsilon));
    for_each(numbers,
             [&](float& x, int pair, int half) { x *= head.normed ? scale * head.weights.at[pair][half] : 1; });
  }

  HeadPairs<kLongestHead> pairs_;
  int size_;
  float per_number_;
  bool any_is_normed_ = false;
  Head heads_[kHeads];
};

}  // namespace lanefold::gpu
