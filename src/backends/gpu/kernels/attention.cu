// The attention kernels. They differ in which queries and spans a block takes, and in what it does with the states.

#include "backends/gpu/kernels/attend.h"
#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu {
namespace {

using namespace attention;

using RowTeams = Teams<kWaves>;
constexpr int kQueries = Teams<1>::kQueries;

LANEFOLD_PORTABLE int tiles_in_row(const ScoringArguments& a) { return divide_up(a.group, kTeamQueries); }

/// `index` counts tiles through the batch's rows.
DEVICE QueryTile tile_of_row(const ScoringArguments& a, int index, int kv_head) {
  const int row = index / tiles_in_row(a);
  const int first = index % tiles_in_row(a) * kTeamQueries;
  return {row, a.batch.rows[row].in(a.cache.windowed), kv_head, first, std::min(a.group - first, int{kTeamQueries})};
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

  DEVICE void store(const ScoringArguments& a, const QueryTile& tile, int first_column, const Destination& out) const {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      if (Team::query(r) >= tile.count) continue;
      const size_t first = tile.index(a, Team::query(r)) * a.cache.head_size;
      const float normaliser = folds_[r].normaliser();
      UNROLL
      for (int c = 0; c < kColumnTiles; ++c) {
        UNROLL
        for (int i = 0; i < kLaneNumbers; ++i) {
          const int column = first_column + Team::column(c) + sum_column(i);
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
};

/// The sums of the widest heads fill half the registers of a 32-lane wave, which leaves too few if copies pass through
/// them too. Such a head then takes two runs, each of which scores the keys and folds half of the values.
constexpr int kMostFoldedPanes = kCopiesOverlap || kWaveLanes == 64 ? 4 : 2;

/// The last tiles see the most keys, so they start first.
template <DType kType, int kPanes, int kMembers>
DEVICE void attend_whole(const WholeArguments& whole) {
  constexpr int kValuePanes = std::min(kPanes, kMostFoldedPanes * kMembers);
  using Block = Attender<kType, kPanes, kMembers, kValuePanes>;
  const ScoringArguments& a = whole.scoring;
  const int kv_head = block_x() % a.cache.heads;
  const int index = (blocks_x() - 1 - block_x()) / a.cache.heads;
  const QueryTile tile = kMembers > 1 ? tile_of_row(a, index, kv_head) : tile_of_batch(a, index, kv_head);
  if (tile.count <= 0) return await_inputs();
  NO_UNROLL
  for (int pane = 0; pane < kPanes; pane += kValuePanes) {
    Folder<typename Block::Team, Block::kColumnTiles> folder(a, tile, whole.sinks);
    Block block(a, tile, tile.first_key(a) / kSpanTokens, 1, pane);
    pane == 0 ? await_inputs() : sync_block();
    block.run(folder);
    folder.store(a, tile, pane * kPaneColumns, whole.out);
  }
}

template <DType kType, int kPanes>
KERNEL(kThreads) attend_prefill(WholeArguments whole) {
  attend_whole<kType, kPanes, 1>(whole);
}

template <DType kType, int kPanes>
KERNEL(kThreads) attend_decode(WholeArguments whole) {
  attend_whole<kType, kPanes, kWaves>(whole);
}

struct PartialArguments {
  ScoringArguments scoring;
  int spans;
  float* states;
  float* log_sums;
};

/// Writes each span's state out.
class Spiller {
  using Team = RowTeams;

 public:
  DEVICE Spiller(const PartialArguments& partial, const QueryTile& tile) : partial_(partial), tile_(tile) {}

  DEVICE void begin(int span, const float (&log_sums)[kLaneRows]) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      parts_[r] = tile_.index(partial_.scoring, Team::query(r)) * partial_.spans + span;
      if (Team::query(r) < tile_.count && Team::column(0) + sum_column(0) == 0)
        partial_.log_sums[parts_[r]] = log_sums[r];
    }
  }

  DEVICE void take(int column_tile, const Sums& state) const {
    const int size = partial_.scoring.cache.head_size;
    const int first = Team::column(column_tile) + sum_column(0);
    UNROLL
    for (int i = 0; i < kLaneNumbers; ++i) {
      const int r = FragmentLayout::lane_row(i);
      const int column = first + FragmentLayout::column(0, i);
      if (Team::query(r) < tile_.count && column < size) partial_.states[parts_[r] * size + column] = state.at[i];
    }
  }

 private:
  const PartialArguments& partial_;
  const QueryTile& tile_;
  size_t parts_[kLaneRows] = {};
};

/// The blocks along x share out the spans that the row sees.
template <DType kType, int kPanes>
KERNEL(kThreads) attend_partial(PartialArguments partial) {
  const ScoringArguments& a = partial.scoring;
  const QueryTile tile = tile_of_row(a, block_z(), block_y());
  const int first_span = tile.first_key(a) / kSpanTokens;
  const int last_span = tile.last_key(a) / kSpanTokens;
  Attender<kType, kPanes, kWaves> block(a, tile, first_span + block_x(), blocks_x());
  await_inputs();
  for (int i = block_x() * kThreads + thread_index(); i < tile.count * partial.spans; i += blocks_x() * kThreads) {
    const int span = i % partial.spans;
    if (span < first_span || span > last_span) partial.log_sums[tile.index(a, 0) * partial.spans + i] = -kInfinity;
  }
  if (first_span + block_x() > last_span) return;
  Spiller spiller(partial, tile);
  block.run(spiller);
}

int group_of(const Site& site, const Scoring& scoring) {
  return scoring.query_heads / (*site.program)[scoring.cache].heads;
}

bool serves(const Site& site, const Scoring& scoring) {
  return serves_head_size(site, (*site.program)[scoring.cache].head_size);
}

/// The queries of a prefill block take 64 KB if the heads are of the widest kind. Where that leaves no room for the
/// ring, a prompt too is taken row by row.
constexpr bool kPrefillsWidest = kSharedBytes >= 96 * 1024;

bool prefills(const Site& site, const Scoring& scoring) {
  return site.bucket.rows > kGraphRows &&
         (kPrefillsWidest || (*site.program)[scoring.cache].head_size <= kUsualHeadSize);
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

/// Calls Launcher::launch_as<operand type, panes to a head>.
template <class Launcher, class OpType>
void dispatch(const OpType& op, const GpuCall& call) {
  const int size = (*call.program)[op.scoring.cache].head_size;
  const auto by_size = [&]<DType kType> {
    if (size <= kPaneColumns) return Launcher::template launch_as<kType, 1>(op, call);
    if (size <= 2 * kPaneColumns) return Launcher::template launch_as<kType, 2>(op, call);
    return Launcher::template launch_as<kType, 4>(op, call);
  };
  if constexpr (Launcher::kTakesWidest) {
    if (size > kUsualHeadSize) return Launcher::template launch_as<DType::bf16, kMaxHeadSize / kPaneColumns>(op, call);
  }
  is_bf16(call) ? by_size.template operator()<DType::bf16>() : by_size.template operator()<DType::f16>();
}

template <bool kByRow>
struct WholeKernel {
  static constexpr int kMembers = kByRow ? kWaves : 1;
  static constexpr bool kTakesWidest = kByRow || kPrefillsWidest;

  static void launch(const PagedAttention& op, const GpuCall& call) { dispatch<WholeKernel>(op, call); }

  template <DType kType, int kPanes>
  static void launch_as(const PagedAttention& op, const GpuCall& call) {
    using Block = Attender<kType, kPanes, kMembers>;
    const ScoringArguments a = arguments_of(call, op.queries, op.scoring);
    const int tiles = kByRow ? call.rows * tiles_in_row(a) : call.rows * a.group / kQueries + call.batch.sequence_count;
    void (*kernel)(WholeArguments) = nullptr;
    if constexpr (kByRow) {
      kernel = attend_decode<kType, kPanes>;
    } else {
      kernel = attend_prefill<kType, kPanes>;
    }
    call.stream->launch(kernel, {{tiles * a.cache.heads}, threads_in(call, kWaves), sizeof(typename Block::Shared)},
                        {a, call.vector(op.sinks), destination(call, op.out)});
  }
};

struct PrefillKernel : WholeKernel<false> {
  static constexpr std::string_view kName = "paged_attention_prefill";
  static constexpr std::string_view kServes = "over 64 rows, with heads in multiples of 8 that fit in shared memory";

  static bool accepts(const PagedAttention& op, const Site& site) {
    return prefills(site, op.scoring) && serves(site, op.scoring);
  }
};

struct DecodeKernel : WholeKernel<true> {
  static constexpr std::string_view kName = "paged_attention_decode";
  static constexpr std::string_view kServes =
      "rows that see two spans or fill the device, with heads of up to 256 numbers (512 in bf16) in multiples of 8";

  static bool accepts(const PagedAttention& op, const Site& site) {
    const bool fills_device = site.bucket.rows * (*site.program)[op.scoring.cache].heads >= site.device->units;
    return !prefills(site, op.scoring) && (site.bucket.context <= 2 * kSpanTokens || fills_device) &&
           serves(site, op.scoring);
  }
};

struct PartialKernel {
  static constexpr std::string_view kName = AttentionPartial::kName;
  static constexpr std::string_view kServes = kServedHeads;
  static constexpr bool kTakesWidest = true;

  static bool accepts(const AttentionPartial& op, const Site& site) { return serves(site, op.scoring); }
  static void launch(const AttentionPartial& op, const GpuCall& call) { dispatch<PartialKernel>(op, call); }

  template <DType kType, int kPanes>
  static void launch_as(const AttentionPartial& op, const GpuCall& call) {
    using Block = Attender<kType, kPanes, kWaves>;
    const ScoringArguments a = arguments_of(call, op.queries, op.scoring);
    const int splits =
        std::clamp(2 * call.device->units / (call.rows * a.cache.heads), 1, op.spans);  // two blocks fit a unit
    call.stream->launch(attend_partial<kType, kPanes>,
                        {{splits, a.cache.heads, call.rows * tiles_in_row(a)},
                         threads_in(call, kWaves),
                         sizeof(typename Block::Shared)},
                        {a, op.spans, call.address<float>(op.states), call.address<float>(op.log_sums)});
  }
};

}  // namespace

std::vector<Port> attention_ports() {
  return {gpu_port<PagedAttention, PrefillKernel>(), gpu_port<PagedAttention, DecodeKernel>(),
          gpu_port<AttentionPartial, PartialKernel>()};
}

}  // namespace lanefold::gpu
