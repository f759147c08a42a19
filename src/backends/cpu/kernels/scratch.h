#pragma once

// What each kernel keeps in scratch, and the sizes of the blocks that it works in. None depends on the instruction set.

#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"

namespace lanefold {

/// Up to this many rows, a step is bound by reading weights and caches rather than by arithmetic.
constexpr int kFewRows = 8;

/// For paired products, as PanelBalance is.
struct RowBalance {
  float unit;
  std::array<float, 2> crosses;  // by turn
};

struct LinearScratch {
  /// Inputs that are summed from zero before they join the total. A tile's rows of them take half of a 32 KiB L1.
  static constexpr int kSegment = 256;
  /// In words. The extra cache line keeps a tile's rows in different cache sets.
  static constexpr int kSegmentStride = kSegment + 16;
  /// A block of outputs is finished at once. Its totals, with those of `up`, take half of a 1 MiB L2.
  static constexpr int kBlockRows = 540;
  static constexpr int kBlockPanels = 4;
  static constexpr int kBlockOutputs = kBlockPanels * kPanelOutputs;

  LinearScratch(const Product& product, const Site& site, ScratchCursor& cursor) : order(product, site, cursor) {
    const size_t width = product.inputs;
    const int pairs = site.bucket.rows * product.chosen;
    const size_t words = divide_up<size_t>(width, kSegment) * pairs * kSegmentStride;
    const size_t block = std::min(pairs, kBlockRows) * kBlockOutputs;
    inputs_are_shared = pairs > kFewRows;
    inputs = inputs_are_shared ? cursor.shared<float>(words) : cursor.own<float>(words);
    normed = cursor.own<uint16_t>(width);
    totals = cursor.own<float>(block);
    up_totals = cursor.own<float>(block);
    if ((*site.program)[product.projection.weight].type() != DType::f16) return;
    balanced = cursor.own<float>(width);
    balances = inputs_are_shared ? cursor.shared<RowBalance>(pairs) : cursor.own<RowBalance>(pairs);
    if (pairs > kFewRows) widened = cursor.own<float>((kSegment + 1) * kBlockOutputs);
  }

  PairOrder order;
  bool inputs_are_shared;  // with few rows, a copy for each thread costs less than a barrier
  float* inputs;           // [segment][place][kSegmentStride]; a word is an f32, or two bf16 for the dot instructions
  uint16_t* normed;        // one row
  float* totals;           // [row][kBlockOutputs], or zen3::StripTotals
  float* up_totals;
  float* balanced = nullptr;       // one row
  RowBalance* balances = nullptr;  // [place]
  float* widened = nullptr;        // one segment of a block's panels, and a little that is read beyond it
};

/// What lies between the three stages of a FusedMoe. Their own scratch follows.
struct MoeScratch {
  MoeScratch(const FusedMoe& op, const Site& site, ScratchCursor& cursor) {
    const Program& program = *site.program;
    const size_t pairs = site.bucket.rows * program[op.choices].width;
    const DType type = program.operand_type();
    hidden = {.scratch = cursor.shared<std::byte>(pairs * program[op.down.weight].columns * size_of(type)),
              .scratch_type = type};
    parts = {.scratch = cursor.shared<std::byte>(pairs * program[op.out].row_bytes())};
  }

  Rows hidden;
  Rows parts;
};

struct RopeScratch {
  RopeScratch(int head_size, ScratchCursor& cursor)
      : head(cursor.own<float>(head_size)),
        value(cursor.own<float>(head_size)),
        cosines(cursor.own<float>(head_size)),
        sines(cursor.own<float>(head_size)) {}
  RopeScratch(const Rotate& op, const Site& /*site*/, ScratchCursor& cursor) : RopeScratch(op.head_size, cursor) {}
  RopeScratch(const FusedRopeQkAppend& op, const Site& site, ScratchCursor& cursor)
      : RopeScratch((*site.program)[op.cache].head_size, cursor) {}

  float* head;
  float* value;
  float* cosines;  // one for each pair, or for each number where the pairs are neighbours
  float* sines;
};

/// A query is one head of one row. A block is the queries of a few rows that share a KV head.
struct AttentionScratch {
  /// A block has about this many, for which a span of keys and values is fetched once.
  static constexpr int kBlockQueries = 48;
  /// The most numbers that a tile writes side by side.
  static constexpr int kWidestTile = 64;

  template <class Attention>
  AttentionScratch(const Attention& op, const Site& site, ScratchCursor& cursor) {
    const Cache& cache = (*site.program)[op.scoring.cache];
    const int group = op.scoring.query_heads / cache.heads;
    block_rows = site.bucket.rows > kFewRows ? divide_up(kBlockQueries, group) : 1;
    stride = round_up(cache.head_size, kWidestTile);
    const size_t count = block_rows * group;
    queries = cursor.own<float>(count * stride);
    scores = cursor.own<float>(count * kSpanTokens);
    span_states = cursor.own<float>(count * stride);
    span_log_sums = cursor.own<float>(count);
    states = cursor.own<float>(count * stride);
    log_sums = cursor.own<float>(count);
  }

  int block_rows;
  int stride;  // from one query or state to the next
  float* queries;
  float* scores;
  float* span_states;
  float* span_log_sums;
  float* states;  // the fold of the spans so far
  float* log_sums;
};

struct MergeScratch {
  MergeScratch(const MergeStates& op, const Site& site, ScratchCursor& cursor)
      : state(cursor.own<float>((*site.program)[op.out].width / op.heads)) {}

  float* state;
};

/// A row's logits as the filters see them. It is as long as the vocabulary, so only threads that have a row get one.
struct FilterScratch {
  template <class Filter>
  FilterScratch(const Filter& op, const Site& site, ScratchCursor& cursor) {
    const int vocabulary = (*site.program)[*op.operands().reads.begin()].width;
    logits = cursor.own<uint32_t>(vocabulary, site.bucket.rows);
    masses = cursor.own<uint64_t>(vocabulary, site.bucket.rows);
  }

  uint32_t* logits;  // as ordered bits
  uint64_t* masses;
};

template <class Scratch, class OpType>
Scratch scratch_of(const OpType& op, const CpuCall& call) {
  ScratchCursor cursor(call);
  return Scratch(op, call, cursor);
}

}  // namespace lanefold
