// Folds stored span states. A block takes 32 columns of one query, and a thread works out the step of one span. The
// fold itself is a chain, so each group of lanes loads 32 spans at once, and then waits for its turn.

#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu {
namespace {

constexpr int kMergeThreads = 128;

struct MergeArguments {
  const float* states;
  const float* log_sums;
  const float* sinks;
  int heads;
  int spans;
  int head_size;
  Destination out;
};

struct MergeShared {
  Quad log_sums[kMergeThreads / 4];
  FoldStep steps[kMergeThreads];
  float sums[kGroupLanes];
  float totals[kGroupLanes];
};

/// Gives this thread's step, and moves `top` past all the block's spans.
DEVICE FoldStep find_step(float log_sum, float& top) {
  auto& log_sums = shared_memory<MergeShared>().log_sums;
  log_sums[thread_index() / 4].at[thread_index() % 4] = log_sum;
  sync_block();
  float top_before = top;
  UNROLL_BY(8)
  for (int i = 0; i < kMergeThreads / 4; ++i) {
    const Quad quad = log_sums[i];
    UNROLL
    for (int j = 0; j < 4; ++j) {
      if (4 * i + j == thread_index()) top_before = top;
      top = fmaxf(top, quad.at[j]);
    }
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

  for (int first = 0; first < a.spans; first += kMergeThreads) {
    const int span = first + thread_index();
    const float log_sum = span < a.spans ? a.log_sums[query * a.spans + span] : -kInfinity;
    float state[kGroupLanes];
    UNROLL
    for (int j = 0; j < kGroupLanes; ++j) state[j] = states[std::min(first + own_spans + j, a.spans - 1) * a.head_size];
    shared.steps[thread_index()] = find_step(log_sum, top);
    UNROLL
    for (int j = 0; j < kGroupLanes; ++j) {
      if (shared.log_sums[(own_spans + j) / 4].at[j % 4] == -kInfinity) state[j] = 0;
    }
    sync_block();
    for (int turn = 0; turn < std::min(a.spans - first, int{kMergeThreads}); turn += kGroupLanes) {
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
    const int head_size = width_of(call, op.out) / op.heads;
    call.stream->launch(merge_states,
                        {{call.rows * op.heads, divide_up(head_size, kGroupLanes)}, kMergeThreads, sizeof(MergeShared)},
                        {call.address<float>(op.states), call.address<float>(op.log_sums), call.vector(op.sinks),
                         op.heads, op.spans, head_size, destination(call, op.out)});
  }
};

}  // namespace

std::vector<Port> merge_ports() { return {gpu_port<MergeStates, MergeKernel>()}; }

}  // namespace lanefold::gpu
