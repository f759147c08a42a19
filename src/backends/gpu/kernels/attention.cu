// The attention kernels. They differ in which queries and spans a block takes, and in what it does with the states.

#include "backends/gpu/kernels/attend.h"
#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu {
namespace {

using namespace attention;

DEVICE QueryTile tile_of_row(const ScoringArguments& a, int row, int kv_head) {
  return {row, a.batch.rows[row], kv_head, 0, a.group};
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
  return {rows.first, a.batch.rows[rows.first], kv_head, first, std::min(rows.count * a.group - first, kQueries)};
}

/// Folds the spans in registers.
template <int kColumnTiles>
class Folder {
 public:
  DEVICE Folder(const ScoringArguments& a, const QueryTile& tile, const float* sinks) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r)
      folds_[r] = SpanFold(sinks != nullptr ? sinks[tile.head(a, lane_query(r))] : -kInfinity);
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

  DEVICE void store(const ScoringArguments& a, const QueryTile& tile, int first_column, const Destination& out) const {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      if (lane_query(r) >= tile.count) continue;
      const size_t first = tile.index(a, lane_query(r)) * a.cache.head_size;
      const float normaliser = folds_[r].normaliser();
      UNROLL
      for (int c = 0; c < kColumnTiles; ++c) {
        UNROLL
        for (int i = 0; i < kLaneNumbers; ++i) {
          const int column = first_column + c * 16 + sum_column(i);
          if (FragmentLayout::lane_row(i) == r && column < a.cache.head_size)
            out.store(first + column, sums_[c].at[i] * normaliser);
        }
      }
    }
  }

 private:
  SpanFold folds_[kLaneRows];
  Sums sums_[kColumnTiles];
};

struct WholeArguments {
  ScoringArguments scoring;
  const float* sinks;
  Destination out;
  bool by_row;  // a block takes one row, and not a tile of a sequence's rows
};

/// The sums of the widest heads fill half the registers of a 32-lane wave, which leaves too few if copies pass through
/// them too. Such a head then takes two runs, each of which scores the keys and folds half of the values.
constexpr int kMostFoldedSlabs = kCopiesOverlap || kWaveLanes == 64 ? 4 : 2;

/// The last tiles see the most keys, so they start first.
template <DType kType, int kSlabs>
KERNEL(kThreads) attend_whole(WholeArguments whole) {
  constexpr int kValueSlabs = kSlabs < kMostFoldedSlabs ? kSlabs : kMostFoldedSlabs;
  using Block = Attender<kType, kSlabs, kValueSlabs>;
  const ScoringArguments& a = whole.scoring;
  const int kv_head = block_x() % a.cache.heads;
  const int index = (blocks_x() - 1 - block_x()) / a.cache.heads;
  const QueryTile tile = whole.by_row ? tile_of_row(a, index, kv_head) : tile_of_batch(a, index, kv_head);
  prefetch(a.batch.pages + tile.row.first_page);
  await_inputs();
  if (tile.count <= 0) return;
  NO_UNROLL
  for (int slab = 0; slab < kSlabs; slab += kValueSlabs) {
    if (slab > 0) sync_block();
    Folder<Block::kColumnTiles> folder(a, tile, whole.sinks);
    Block(a, tile, tile.first_key(a) / kSpanTokens, 1, slab).run(folder);
    folder.store(a, tile, slab * kSlabColumns, whole.out);
  }
}

struct PartialArguments {
  ScoringArguments scoring;
  int spans;
  float* states;
  float* log_sums;
};

/// Writes each span's state out.
class Spiller {
 public:
  DEVICE Spiller(const PartialArguments& partial, const QueryTile& tile) : partial_(partial), tile_(tile) {}

  DEVICE void begin(int span, const float (&log_sums)[kLaneRows]) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      parts_[r] = tile_.index(partial_.scoring, lane_query(r)) * partial_.spans + span;
      if (lane_query(r) < tile_.count && sum_column(0) == 0) partial_.log_sums[parts_[r]] = log_sums[r];
    }
  }

  DEVICE void take(int column_tile, const Sums& state) const {
    const int size = partial_.scoring.cache.head_size;
    const int first = column_tile * 16 + sum_column(0);
    UNROLL
    for (int i = 0; i < kLaneNumbers; ++i) {
      const int r = FragmentLayout::lane_row(i);
      const int column = first + FragmentLayout::column(0, i);
      if (lane_query(r) < tile_.count && column < size) partial_.states[parts_[r] * size + column] = state.at[i];
    }
  }

 private:
  const PartialArguments& partial_;
  const QueryTile& tile_;
  size_t parts_[kLaneRows] = {};
};

/// The blocks along x share out the spans that the row sees.
template <DType kType, int kSlabs>
KERNEL(kThreads) attend_partial(PartialArguments partial) {
  using Block = Attender<kType, kSlabs>;
  const ScoringArguments& a = partial.scoring;
  const QueryTile tile = tile_of_row(a, block_z(), block_y());
  const int first_span = tile.first_key(a) / kSpanTokens;
  const int last_span = tile.last_key(a) / kSpanTokens;
  await_inputs();
  for (int i = block_x() * kThreads + thread_index(); i < a.group * partial.spans; i += blocks_x() * kThreads) {
    const int span = i % partial.spans;
    if (span < first_span || span > last_span) partial.log_sums[tile.index(a, 0) * partial.spans + i] = -kInfinity;
  }
  if (first_span + block_x() > last_span) return;
  Spiller spiller(partial, tile);
  Block(a, tile, first_span + block_x(), blocks_x()).run(spiller);
}

int group_of(const Site& site, const Scoring& scoring) {
  return scoring.query_heads / (*site.program)[scoring.cache].heads;
}

bool serves(const Site& site, const Scoring& scoring) {
  return serves_head_size((*site.program)[scoring.cache].head_size) && group_of(site, scoring) <= kQueries;
}

ScoringArguments arguments_of(const Call& call, ValueId queries, const Scoring& scoring) {
  return {call.batch,
          call.address<uint16_t>(queries),
          paged_cache(call, scoring.cache),
          group_of(call, scoring),
          scoring.scale,
          scoring.window > 0 ? scoring.window : INT32_MAX,
          scoring.soft_cap};
}

/// Calls Launcher::launch_as<operand type, slabs to a head>.
template <class Launcher, class OpType>
void dispatch(const OpType& op, const GpuCall& call) {
  const auto by_size = [&]<DType kType> {
    const int size = (*call.program)[op.scoring.cache].head_size;
    if (size <= kSlabColumns) return Launcher::template launch_as<kType, 1>(op, call);
    if (size <= 2 * kSlabColumns) return Launcher::template launch_as<kType, 2>(op, call);
    return Launcher::template launch_as<kType, 4>(op, call);
  };
  is_bf16(call) ? by_size.template operator()<DType::bf16>() : by_size.template operator()<DType::f16>();
}

/// Decode and prefill are one kernel, which saves compiling it twice.
template <bool kByRow>
struct WholeKernel {
  static void launch(const PagedAttention& op, const GpuCall& call) { dispatch<WholeKernel>(op, call); }

  template <DType kType, int kSlabs>
  static void launch_as(const PagedAttention& op, const GpuCall& call) {
    using Block = Attender<kType, kSlabs>;
    const ScoringArguments a = arguments_of(call, op.queries, op.scoring);
    const int tiles = kByRow ? call.rows : call.rows * a.group / kQueries + call.batch.sequence_count;
    call.stream->launch(attend_whole<kType, kSlabs>,
                        {{tiles * a.cache.heads}, threads_in(call, kWaves), sizeof(typename Block::Shared)},
                        {a, call.vector(op.sinks), destination(call, op.out), kByRow});
  }
};

struct PrefillKernel : WholeKernel<false> {
  static constexpr std::string_view kName = "paged_attention_prefill";
  static constexpr std::string_view kServes = "over 64 rows, with heads of up to 256 numbers in multiples of 8";

  static bool accepts(const PagedAttention& op, const Site& site) {
    return site.bucket.rows > kGraphRows && serves(site, op.scoring);
  }
};

struct DecodeKernel : WholeKernel<true> {
  static constexpr std::string_view kName = "paged_attention_decode";
  static constexpr std::string_view kServes =
      "up to 64 rows that see two spans or fill the device, with heads of up to 256 numbers in multiples of 8";

  static bool accepts(const PagedAttention& op, const Site& site) {
    const bool fills_device = site.bucket.rows * (*site.program)[op.scoring.cache].heads >= site.device->units;
    return site.bucket.rows <= kGraphRows && (site.bucket.context <= 2 * kSpanTokens || fills_device) &&
           serves(site, op.scoring);
  }
};

struct PartialKernel {
  static constexpr std::string_view kName = AttentionPartial::kName;
  static constexpr std::string_view kServes = "heads of up to 256 numbers in multiples of 8, at most 64 to a KV head";

  static bool accepts(const AttentionPartial& op, const Site& site) { return serves(site, op.scoring); }
  static void launch(const AttentionPartial& op, const GpuCall& call) { dispatch<PartialKernel>(op, call); }

  template <DType kType, int kSlabs>
  static void launch_as(const AttentionPartial& op, const GpuCall& call) {
    using Block = Attender<kType, kSlabs>;
    const ScoringArguments a = arguments_of(call, op.queries, op.scoring);
    const int splits =
        std::clamp(2 * call.device->units / (call.rows * a.cache.heads), 1, op.spans);  // two blocks fit a unit
    call.stream->launch(attend_partial<kType, kSlabs>,
                        {{splits, a.cache.heads, call.rows}, threads_in(call, kWaves), sizeof(typename Block::Shared)},
                        {a, op.spans, call.address<float>(op.states), call.address<float>(op.log_sums)});
  }
};

}  // namespace

std::vector<Port> attention_ports() {
  return {gpu_port<PagedAttention, PrefillKernel>(), gpu_port<PagedAttention, DecodeKernel>(),
          gpu_port<AttentionPartial, PartialKernel>()};
}

}  // namespace lanefold::gpu
