// Folds stored span states. A block takes 32 columns of one query, and a thread works out the step of one span. The
// fold itself is a chain, so each group of lanes loads 32 spans at once, and then waits for its turn.

#include "backends/gpu/kernels/merge.h"
#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu {
namespace {

constexpr int kMergeThreads = 128;  // at most
constexpr int kFewRows = 8;

struct MergeArguments {
  const float* states;
  const float* log_sums;
  const float* sinks;
  int heads;
  int spans;
  int head_size;
  int threads;
  bool loads_early;  // even the states of empty spans, which saves a wait if the blocks are few
  Destination out;
};

struct alignas(16) MergeShared {
  float log_sums[kMergeThreads];
  float tops[kMergeThreads / kGroupLanes];
  FoldStep steps[kMergeThreads];
  float sums[kGroupLanes];
  float totals[kGroupLanes];
};

/// Gives this thread's step, and moves `top` past all the block's spans.
DEVICE FoldStep find_step(float log_sum, int threads, float& top) {
  auto& shared = shared_memory<MergeShared>();
  shared.log_sums[thread_index()] = log_sum;
  float top_before = top;
  float group_top = log_sum;
  UNROLL
  for (int mask = 1; mask < kGroupLanes; mask *= 2) {
    const float other = exchange(group_top, mask);
    if ((thread_index() & mask) != 0) top_before = fmaxf(top_before, other);
    group_top = fmaxf(group_top, other);
  }
  if (thread_index() % kGroupLanes == 0) shared.tops[thread_index() / kGroupLanes] = group_top;
  sync_block();
  UNROLL
  for (int group = 0; group < kMergeThreads / kGroupLanes; ++group) {
    if (group < thread_index() / kGroupLanes) top_before = fmaxf(top_before, shared.tops[group]);
    if (group * kGroupLanes < threads) top = fmaxf(top, shared.tops[group]);
  }
  return {top_before, log_sum};
}

KERNEL(kMergeThreads) merge_states(MergeArguments a) {
  auto& shared = shared_memory<MergeShared>();
  const int lane = thread_index() % kGroupLanes;
  const int own_spans = thread_index() - lane;
  const int column = block_y() * kGroupLanes + lane;
  const size_t query = block_x();
  const float* states = a.states + query * a.spans * a.head_size + std::min(column, a.head_size - 1);
  float top = a.sinks != nullptr ? a.sinks[block_x() % a.heads] : -kInfinity;
  if (own_spans == 0) {
    shared.sums[lane] = 0;
    shared.totals[lane] = first_total(top);
  }
  await_inputs();

  for (int first = 0; first < a.spans; first += a.threads) {
    const int span = first + thread_index();
    const float log_sum = span < a.spans ? a.log_sums[query * a.spans + span] : -kInfinity;
    if (!a.loads_early) shared.steps[thread_index()] = find_step(log_sum, a.threads, top);
    float state[kGroupLanes];
    UNROLL
    for (int j = 0; j < kGroupLanes; ++j) {
      const bool wanted = a.loads_early || shared.log_sums[own_spans + j] != -kInfinity;
      state[j] = wanted ? states[std::min(first + own_spans + j, a.spans - 1) * a.head_size] : 0;
    }
    if (a.loads_early) shared.steps[thread_index()] = find_step(log_sum, a.threads, top);
    UNROLL
    for (int j = 0; j < kGroupLanes; ++j) {
      if (shared.log_sums[own_spans + j] == -kInfinity) state[j] = 0;
    }
    sync_block();
    for (int turn = 0; turn < std::min(a.spans - first, a.threads); turn += kGroupLanes) {
      if (turn == own_spans) {
        float sum = shared.sums[lane];
        float total = shared.totals[lane];
        UNROLL
        for (int j = 0; j < kGroupLanes; ++j) {
          shared.steps[turn + j].add(sum, state[j]);
          shared.steps[turn + j].add_share(total);
        }
        shared.sums[lane] = sum;
        shared.totals[lane] = total;
      }
      sync_block();
    }
  }
  if (own_spans == 0 && column < a.head_size) {
    a.out.store(query * a.head_size + column, shared.sums[lane] * normaliser_of(shared.totals[lane]));
  }
}

struct MergeKernel {
  static constexpr std::string_view kName = MergeStates::kName;

  static void launch(const MergeStates& op, const GpuCall& call) {
    launch_merge(call, {op.spans, call.address<float>(op.states), call.address<float>(op.log_sums)}, op.heads, op.sinks,
                 op.out);
  }
};

}  // namespace

void launch_merge(const GpuCall& call, const SpanStates& from, int heads, WeightId sinks, ValueId out) {
  const int head_size = width_of(call, out) / heads;
  const int threads = std::min(round_up(from.spans, call.device->wave_lanes), kMergeThreads);
  call.stream->launch(merge_states,
                      {{call.rows * heads, divide_up(head_size, kGroupLanes)}, threads, sizeof(MergeShared)},
                      {from.states, from.log_sums, call.vector(sinks), heads, from.spans, head_size, threads,
                       call.rows <= kFewRows, destination(call, out)});
}

std::vector<Port> merge_ports() { return {gpu_port<MergeStates, MergeKernel>()}; }

}  // namespace lanefold::gpu
