// The attention kernels. They differ in which queries and spans a block takes, and in what it does with the states.

#include "backends/gpu/kernels/attend_whole.h"
#include "backends/gpu/kernels/merge.h"

namespace lanefold::gpu {
namespace {

using namespace attention;

template <DType kType, int kPanes>
KERNEL(kThreads) attend_prefill(WholeArguments whole) {
  attend_whole<kType, kPanes, 1>(whole);
}

/// Code to append would slow a step of many rows even if it did not run.
template <DType kType, int kPanes, bool kAppends>
KERNEL(kThreads) attend_decode(WholeArguments whole) {
  attend_whole<kType, kPanes, kWaves, WaveMultiplier, kAppends>(whole);
}

struct PartialArguments : SpanStates {
  ScoringArguments scoring;
};

/// Writes each span's state out.
class Spiller {
  using Team = Teams<kWaves>;

 public:
  DEVICE Spiller(const PartialArguments& partial, const QueryTile& tile)
      : partial_(partial), queries_(partial.scoring, tile) {}

  DEVICE void begin(int span, const float (&log_sums)[kLaneRows]) {
    UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      parts_[r] = queries_.at[r] * partial_.spans + span;
      if (has(r) && Team::column(0) + sum_column(0) == 0) partial_.log_sums[parts_[r]] = log_sums[r];
    }
  }

  DEVICE void take(int column_tile, const Sums& state) const {
    const PagedCache& cache = partial_.scoring.cache;
    const int first = Team::column(column_tile) + sum_column(0);
    UNROLL
    for (int i = 0; i < kLaneNumbers; ++i) {
      const int r = FragmentLayout::lane_row(i);
      const int step = FragmentLayout::column(0, i);
      float* const to = partial_.states + cache.numbers_in(parts_[r]) + first;
      if (has(r) && first + step < cache.head_size) to[step] = state.at[i];
    }
  }

 private:
  DEVICE bool has(int r) const { return queries_.at[r] != LaneQueries<Team>::kNone; }

  const PartialArguments& partial_;
  LaneQueries<Team> queries_;
  int parts_[kLaneRows] = {};
};

/// The blocks along x, of all the rows that have the tile in common, share out the spans that it sees.
template <DType kType, int kPanes>
KERNEL(kThreads) attend_partial(PartialArguments partial) {
  const ScoringArguments& a = partial.scoring;
  const RowTile tile = tile_of_row(a, block_z(), block_y());
  const int splits = blocks_x() * tile.rows;
  const int split = block_x() * tile.rows + tile.place;
  const int first_span = tile.first_key(a) / kSpanTokens;
  const int last_span = tile.last_key(a) / kSpanTokens;
  Attender<kType, kPanes, kWaves> block(a, tile, first_span + split, splits);
  Spiller spiller(partial, tile);
  const bool has_spans = first_span + split <= last_span;
  has_spans ? block.await_step(a.fresh.qkv != nullptr) : await_inputs();
  // The last blocks have the fewest spans.
  for (int i = (splits - 1 - split) * kThreads + thread_index(); i < tile.count * partial.spans;
       i += splits * kThreads) {
    const int span = i % partial.spans;
    if (span < first_span || span > last_span)
      partial.log_sums[tile.index(a, i / partial.spans) * partial.spans + span] = -kInfinity;
  }
  if (!has_spans) return;
  block.run(spiller);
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

/// Calls Launcher::launch_as<operand type, panes to a head>.
template <class Launcher>
void dispatch(const auto& arguments, const GpuCall& call) {
  const int size = arguments.scoring.cache.head_size;
  const auto by_size = [&]<DType kType> {
    if (size <= kPaneColumns) return Launcher::template launch_as<kType, 1>(arguments, call);
    if (size <= 2 * kPaneColumns) return Launcher::template launch_as<kType, 2>(arguments, call);
    return Launcher::template launch_as<kType, 4>(arguments, call);
  };
  if constexpr (Launcher::kTakesWidest) {
    if (size > kUsualHeadSize)
      return Launcher::template launch_as<DType::bf16, kMaxHeadSize / kPaneColumns>(arguments, call);
  }
  is_bf16(call) ? by_size.template operator()<DType::bf16>() : by_size.template operator()<DType::f16>();
}

template <bool kByRow, bool kAppends = false>
struct WholeKernel {
  static constexpr int kMembers = kByRow ? kWaves : 1;
  static constexpr bool kTakesWidest = !kAppends && (kByRow || kPrefillsWidest);

  static void launch(const PagedAttention& op, const GpuCall& call) {
    dispatch<WholeKernel>(arguments_of(call, op), call);
  }

  template <DType kType, int kPanes>
  static void launch_as(const WholeArguments& whole, const GpuCall& call) {
    using Block = Attender<kType, kPanes, kMembers>;
    void (*kernel)(WholeArguments) = nullptr;
    if constexpr (kByRow) {
      kernel = attend_decode<kType, kPanes, kAppends>;
    } else {
      kernel = attend_prefill<kType, kPanes>;
    }
    call.stream->launch(
        kernel, {whole_grid(call, whole.scoring, kByRow), threads_in(call, kWaves), sizeof(typename Block::Shared)},
        whole);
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
    // Long rows may differ much in length, or have tiles in common, so it takes more of them.
    const int blocks = site.device->units * (site.bucket.context > 8 * kSpanTokens ? 2 : 1);
    const bool fills_device = site.bucket.rows * (*site.program)[op.scoring.cache].heads >= blocks;
    return !prefills(site, op.scoring) && (site.bucket.context <= 2 * kSpanTokens || fills_device) &&
           serves(site, op.scoring);
  }
};

struct PartialKernel {
  static constexpr std::string_view kName = AttentionPartial::kName;
  static constexpr std::string_view kServes = kServedHeads;
  static constexpr int kMostBlockSpans = 32;  // so that one long row does not hold up many short ones
  static constexpr bool kTakesWidest = true;

  static bool accepts(const AttentionPartial& op, const Site& site) { return serves(site, op.scoring); }
  static void launch(const AttentionPartial& op, const GpuCall& call) {
    const SpanStates states{op.spans, call.address<float>(op.states), call.address<float>(op.log_sums)};
    dispatch<PartialKernel>(PartialArguments{states, arguments_of(call, op.queries, op.scoring)}, call);
  }

  template <DType kType, int kPanes>
  static void launch_as(const PartialArguments& partial, const GpuCall& call) {
    using Block = Attender<kType, kPanes, kWaves>;
    const ScoringArguments& a = partial.scoring;
    const int to_fill = 2 * call.device->units / (call.rows * a.cache.heads);  // two blocks fit a unit
    const int splits = std::clamp(to_fill, divide_up(partial.spans, kMostBlockSpans), partial.spans);
    call.stream->launch(attend_partial<kType, kPanes>,
                        {{splits, a.cache.heads, call.rows * tiles_in_row(a)},
                         threads_in(call, kWaves),
                         sizeof(typename Block::Shared)},
                        partial);
  }
};

/// With one row, the attention's blocks can rotate their own heads, which saves a launch.
bool appends_by_itself(const FusedRopeAttention& op, const Site& site) {
  return site.bucket.rows == 1 && group_of(site, op.attention.scoring) + 2 <= kMostFreshHeads &&
         (*site.program)[op.append.cache].head_size <= kUsualHeadSize && serves(site, op.attention.scoring);
}

struct AppendingDecodeKernel {
  static constexpr std::string_view kName = "rope_attention_decode";
  static constexpr std::string_view kServes =
      "one row that sees two spans, with up to 10 queries to a head of up to 256";
  static constexpr std::array kContains{FusedRopeQkAppend::kName, PagedAttention::kName, DecodeKernel::kName};

  static bool accepts(const FusedRopeAttention& op, const Site& site) {
    return appends_by_itself(op, site) && DecodeKernel::accepts(op.attention, site);
  }

  static void launch(const FusedRopeAttention& op, const GpuCall& call) {
    WholeArguments whole = arguments_of(call, op.attention);
    whole.scoring.fresh = gpu::arguments_of(call, op.append);
    dispatch<WholeKernel<true, true>>(whole, call);
  }
};

struct AppendingPartialKernel {
  static constexpr std::string_view kName = "rope_attention_split";
  static constexpr std::string_view kServes = "one row, with up to 10 queries to a head of up to 256";
  static constexpr std::array kContains{FusedRopeQkAppend::kName, PagedAttention::kName, AttentionPartial::kName,
                                        MergeStates::kName};

  static bool accepts(const FusedRopeAttention& op, const Site& site) { return appends_by_itself(op, site); }
  static int spans(const Site& site) { return divide_up(site.bucket.context, kSpanTokens); }

  static size_t scratch_bytes(const FusedRopeAttention& op, const Site& site) {
    return sizeof(float) * spans(site) * (width_of(site, op.append.out) + op.append.query_heads);
  }

  static void launch(const FusedRopeAttention& op, const GpuCall& call) {
    auto* const scratch = reinterpret_cast<float*>(call.scratch);
    const SpanStates states{spans(call), scratch,
                            scratch + static_cast<size_t>(spans(call)) * width_of(call, op.append.out)};
    PartialArguments partial{states, arguments_of(call, op.append.out, op.attention.scoring)};
    partial.scoring.fresh = gpu::arguments_of(call, op.append);
    dispatch<PartialKernel>(partial, call);
    launch_merge(call, states, op.append.query_heads, op.attention.sinks, op.attention.out);
  }
};

}  // namespace

std::vector<Port> attention_ports() {
  return {gpu_port<PagedAttention, PrefillKernel>(), gpu_port<PagedAttention, DecodeKernel>(),
          gpu_port<AttentionPartial, PartialKernel>(), gpu_port<FusedRopeAttention, AppendingDecodeKernel>(),
          gpu_port<FusedRopeAttention, AppendingPartialKernel>()};
}

}  // namespace lanefold::gpu
