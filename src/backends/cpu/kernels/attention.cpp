// Attention over pages. Every port is made of the same two steps, which keeps their bits equal: the attention of one
// span, and the fold of its state into those before it.

#include <limits>

#include "backends/cpu/kernels/pages.h"
#include "backends/cpu/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

constexpr float kNoScore = -std::numeric_limits<float>::infinity();
constexpr int kTileQueries = 6;
constexpr int kTileVectors = kTileSums / kTileQueries;
constexpr int kTileWidth = kTileVectors * kLanes;
static_assert(AttentionScratch::kWidestTile % kTileWidth == 0 && kSpanTokens % kTileWidth == 0);
static_assert(kPageTokens % kLanes == 0);

struct Positions {
  int begin;
  int end;

  bool empty() const { return begin >= end; }
};

/// One tile of queries against one span.
struct SpanWork {
  HeadPages pages;
  const int* page_table;
  int head_size;
  int stride;                // of queries and states
  int span_start;            // the position of a query's first score
  Positions seen;            // by any of the queries, so every one of them has been written
  const Positions* seen_by;  // each
  const float* queries;
  float* scores;
  float* shares;  // of a query's weights that make them sum to 1
  float* states;
  float* log_sums;
};

/// Scores whole vectors of keys. Those outside `seen` may be stale, but each stays in its own lane.
template <class Stored, int kQueries>
HWY_NOINLINE HWY_FLATTEN void score_keys(const SpanWork& work) {
  const int last_vector = (work.seen.end - 1) / kLanes * kLanes;
  for (int first = work.seen.begin / kTileWidth * kTileWidth; first < work.seen.end; first += kTileWidth) {
    const uint16_t* keys[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) {
      const int position = std::clamp(first + v * kLanes, work.seen.begin / kLanes * kLanes, last_vector);
      keys[v] = work.pages.keys(work.page_table[position / kPageTokens]) + position % kPageTokens;
    }
    Tile<kQueries, kTileVectors> tile;
    for (int i = 0; i < work.head_size; ++i) {
      tile.add([&](int q) HWY_ATTR { return work.queries[q * work.stride + i]; },
               [&](int v) HWY_ATTR { return load_as<Stored>(keys[v] + i * kPageTokens); });
    }
    tile.store(work.scores + (first - work.span_start), kSpanTokens);
  }
}

/// Sums the values, weighted by what `scores` now holds.
template <class Stored, int kQueries>
HWY_NOINLINE HWY_FLATTEN void weigh_values(const SpanWork& work) {
  for (int first = 0; first < work.head_size; first += kTileWidth) {
    int columns[kTileVectors];
    for (int v = 0; v < kTileVectors; ++v) columns[v] = first + v * kLanes < work.head_size ? first + v * kLanes : 0;
    Tile<kQueries, kTileVectors> tile;
    for (int position = work.seen.begin; position < work.seen.end;) {
      const int page = position / kPageTokens;
      const uint16_t* value = work.pages.values(work.page_table[page]) + position % kPageTokens * work.head_size;
      for (const int end = std::min((page + 1) * kPageTokens, work.seen.end); position < end; ++position) {
        const float* weights = work.scores + (position - work.span_start);
        tile.add([&](int q) HWY_ATTR { return weights[q * kSpanTokens]; },
                 [&](int v) HWY_ATTR { return load_as<Stored>(value + columns[v]); });
        value += work.head_size;
      }
    }
    tile.for_each([&](int q, int /*v*/, Floats& sum) HWY_ATTR { sum *= splat(work.shares[q]); });
    tile.store(work.states + first, work.stride);
  }
}

HWY_NOINLINE Floats capped(Floats scores, float cap) { return soft_cap(scores, cap); }

/// Of the scores of the keys from `first`.
HWY_INLINE Floats visible(Positions seen, int first, Floats scores) {
  const auto mask = hn::AndNot(hn::FirstN(kFloats, std::max(seen.begin - first, 0)),
                               hn::FirstN(kFloats, std::max(seen.end - first, 0)));
  return hn::IfThenElse(mask, scores, splat(kNoScore));
}

/// Turns the dot products into weights, exactly zero for the keys that a query does not see. One that sees none gets
/// NaN, and a log-sum of kNoScore. The queries go side by side, so that none waits for its own sums.
template <int kQueries>
HWY_NOINLINE HWY_FLATTEN void softmax(const Scoring& scoring, const SpanWork& work) {
  const int begin = work.seen.begin / kLanes * kLanes;
  const int end = work.seen.end;
  const Positions seen_by_all{work.seen_by[kQueries - 1].begin, work.seen_by[0].end};
  const Floats scale = splat(scoring.scale);
  const float cap = scoring.soft_cap;
  float* const scores = work.scores;
  const auto at = [scores, start = work.span_start](int q, ptrdiff_t position) {
    return scores + q * kSpanTokens + (position - start);
  };

  Floats tops[kQueries];
  unrolled<kQueries>([&](int q) HWY_ATTR { tops[q] = splat(kNoScore); });
  for (int first = begin; first < end; first += kLanes) {
    const bool is_plain = cap <= 0 && first >= seen_by_all.begin && first + kLanes <= seen_by_all.end;
    const auto take = [&](const auto& adjust) HWY_ATTR {
      unrolled<kQueries>([&](int q) HWY_ATTR {
        const Floats score = adjust(q, hn::Load(kFloats, at(q, first)) * scale);
        tops[q] = hn::Max(tops[q], score);
        hn::Store(score, kFloats, at(q, first));
      });
    };
    if (is_plain) {
      take([](int /*q*/, Floats score) HWY_ATTR { return score; });
    } else {
      take([&](int q, Floats score)
               HWY_ATTR { return visible(work.seen_by[q], first, cap > 0 ? capped(score, cap) : score); });
    }
  }

  float top[kQueries];
  Floats totals[kQueries];
  unrolled<kQueries>([&](int q) HWY_ATTR {
    top[q] = hn::ReduceMax(kFloats, tops[q]);
    totals[q] = splat(0);
  });
  for (int first = begin; first < end; first += kLanes) {
    unrolled<kQueries>([&](int q) HWY_ATTR {
      const Floats weights = exponential(hn::Load(kFloats, at(q, first)) - splat(top[q]));
      totals[q] += weights;
      hn::Store(weights, kFloats, at(q, first));
    });
  }
  float total[kQueries];
  unrolled<kQueries>([&](int q) HWY_ATTR { total[q] = hn::ReduceSum(kFloats, totals[q]); });
  for (int q = 0; q < kQueries; ++q) {
    work.shares[q] = 1 / total[q];
    work.log_sums[q] = work.seen_by[q].empty() ? kNoScore : top[q] + std::log(total[q]);
  }
}

template <class Stored, int kQueries>
void attend_span(const Scoring& scoring, const SpanWork& work) {
  score_keys<Stored, kQueries>(work);
  softmax<kQueries>(scoring, work);
  weigh_values<Stored, kQueries>(work);
}

/// By the number of queries, less one.
template <class Stored>
constexpr auto kSpanKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{attend_span<Stored, kIndex + 1>...};
}(std::make_integer_sequence<int, kTileQueries>());

/// The state before any span: nothing, or the sink. Gives its log-sum.
float start_fold(const float* sinks, int head, int size, float* state) {
  std::fill_n(state, size, 0);
  return sinks != nullptr ? sinks[head] : kNoScore;
}

void fold(const float* span_state, float span_log_sum, int size, float* state, float& log_sum) {
  if (span_log_sum == kNoScore) return;
  const bool span_leads = span_log_sum > log_sum;
  const float ratio = std::exp(-std::fabs(span_log_sum - log_sum));
  const float greater_share = 1 / (1 + ratio);
  const Floats span_share = splat(span_leads ? greater_share : ratio * greater_share);
  const Floats old_share = splat(span_leads ? ratio * greater_share : greater_share);
  for_each_piece(size, [&](Piece piece) HWY_ATTR {
    Numbers(state).store(piece, hn::MulAdd(Numbers(span_state)[piece], span_share, Numbers(state)[piece] * old_share));
  });
  log_sum = (span_leads ? span_log_sum : log_sum) + std::log(1 + ratio);
}

/// The queries that one KV head serves in consecutive rows of one sequence, row after row.
class QueryBlock {
 public:
  QueryBlock(const CpuCall& call, const AttentionScratch& scratch, ValueId queries, const Scoring& scoring,
             RowRange rows, int kv_head)
      : call_(call),
        scratch_(scratch),
        scoring_(scoring),
        rows_(rows),
        kv_head_(kv_head),
        head_size_((*call.program)[scoring.cache].head_size),
        group_(scoring.query_heads / (*call.program)[scoring.cache].heads) {
    for (int q = 0; q < size(); ++q) convert(part_of(queries, q), head_size_, scratch.queries + q * scratch.stride);
  }

  int size() const { return rows_.count * group_; }
  int head_size() const { return head_size_; }
  int row(int q) const { return rows_.first + q / group_; }
  int head(int q) const { return kv_head_ * group_ + q % group_; }
  Numbers part_of(ValueId id, int q) const { return Numbers(call_, id, row(q)) + head(q) * head_size_; }

  Positions seen_by(int q) const {
    const int end = call_.batch.rows[row(q)].position + 1;
    return {scoring_.window > 0 ? std::max(end - scoring_.window, 0) : 0, end};
  }

  /// Leaves each query's state and log-sum in the scratch's `span_states` and `span_log_sums`.
  void attend(int span) const {
    for (int first = 0; first < size(); first += kTileQueries) {
      attend_tile(span * kSpanTokens, first, std::min(kTileQueries, size() - first));
    }
  }

 private:
  void attend_tile(int start, int first, int count) const {
    Positions seen[kTileQueries];
    for (int q = 0; q < count; ++q) {
      const Positions all = seen_by(first + q);
      seen[q] = {std::max(all.begin, start), std::min(all.end, start + kSpanTokens)};
    }
    float shares[kTileQueries];
    const Row row = call_.batch.rows[rows_.first].in((*call_.program)[scoring_.cache].windowed());
    const SpanWork work{.pages = {call_, scoring_.cache, kv_head_},
                        .page_table = call_.batch.pages + row.first_page,
                        .head_size = head_size_,
                        .stride = scratch_.stride,
                        .span_start = start,
                        .seen = {seen[0].begin, seen[count - 1].end},
                        .seen_by = seen,
                        .queries = scratch_.queries + first * scratch_.stride,
                        .scores = scratch_.scores,
                        .shares = shares,
                        .states = scratch_.span_states + first * scratch_.stride,
                        .log_sums = scratch_.span_log_sums + first};
    if (work.seen.empty()) {
      std::fill_n(work.log_sums, count, kNoScore);
      return;
    }
    const bool is_f16 = call_.program->operand_type() == DType::f16;
    (is_f16 ? kSpanKernels<hwy::float16_t> : kSpanKernels<hwy::bfloat16_t>)[count - 1](scoring_, work);
  }

  const CpuCall& call_;
  const AttentionScratch& scratch_;
  const Scoring& scoring_;
  RowRange rows_;
  int kv_head_;
  int head_size_;
  int group_;
};

void attend_and_fold(const PagedAttention& op, const CpuCall& call, const AttentionScratch& scratch,
                     const QueryBlock& block) {
  const int size = block.head_size();
  const auto state = [&](int q) HWY_ATTR { return scratch.states + q * scratch.stride; };
  for (int q = 0; q < block.size(); ++q) {
    scratch.log_sums[q] = start_fold(call.vector(op.sinks), block.head(q), size, state(q));
  }
  const int end = block.seen_by(block.size() - 1).end;
  for (int span = block.seen_by(0).begin / kSpanTokens; span * kSpanTokens < end; ++span) {
    block.attend(span);
    for (int q = 0; q < block.size(); ++q) {
      fold(scratch.span_states + q * scratch.stride, scratch.span_log_sums[q], size, state(q), scratch.log_sums[q]);
    }
  }
  for (int q = 0; q < block.size(); ++q) convert(state(q), size, block.part_of(op.out, q));
}

/// The rows from `first`, up to `end`, that belong to its sequence.
RowRange same_sequence(const BatchView& batch, int first, int end) {
  int count = 1;
  while (first + count < end && batch.rows[first + count].first_page == batch.rows[first].first_page) ++count;
  return {first, count};
}

}  // namespace

void launch(const PagedAttention& op, const CpuCall& call) {
  const auto scratch = scratch_of<AttentionScratch>(op, call);
  const int blocks = divide_up(call.rows, scratch.block_rows);
  call.for_each(blocks * (*call.program)[op.scoring.cache].heads, [&](int task) HWY_ATTR {
    const int first = task % blocks * scratch.block_rows;
    const int end = std::min(first + scratch.block_rows, call.rows);
    const auto is_here = [&](const Output& output) { return output.row >= first && output.row < end; };
    if (call.spared_columns == call.width(op.out) && std::ranges::none_of(call.outputs, is_here)) return;
    for (int r = first; r < end;) {
      const RowRange rows = same_sequence(call.batch, r, end);
      attend_and_fold(op, call, scratch, {call, scratch, op.queries, op.scoring, rows, task / blocks});
      r += rows.count;
    }
  });
}

void launch(const AttentionPartial& op, const CpuCall& call) {
  const auto scratch = scratch_of<AttentionScratch>(op, call);
  const int heads = (*call.program)[op.scoring.cache].heads;
  call.for_each(call.rows * heads * op.spans, [&](int task) HWY_ATTR {
    const int span = task % op.spans;
    const int r = task / op.spans / heads;
    const QueryBlock block(call, scratch, op.queries, op.scoring, {r, 1}, task / op.spans % heads);
    block.attend(span);
    for (int q = 0; q < block.size(); ++q) {
      const size_t part = block.head(q) * op.spans + span;
      call.row(op.log_sums, r)[part] = scratch.span_log_sums[q];
      if (scratch.span_log_sums[q] == kNoScore) continue;
      std::copy_n(scratch.span_states + q * scratch.stride, block.head_size(),
                  call.row(op.states, r) + part * block.head_size());
    }
  });
}

void launch(const MergeStates& op, const CpuCall& call) {
  float* state = scratch_of<MergeScratch>(op, call).state;
  const int size = call.width(op.out) / op.heads;
  call.for_each(call.rows * op.heads, [&](int task) HWY_ATTR {
    const int r = task / op.heads;
    const int head = task % op.heads;
    float log_sum = start_fold(call.vector(op.sinks), head, size, state);
    for (int part = head * op.spans; part < (head + 1) * op.spans; ++part) {
      fold(call.row(op.states, r) + part * size, call.row(op.log_sums, r)[part], size, state, log_sum);
    }
    convert(state, size, Numbers(call, op.out, r) + head * size);
  });
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
