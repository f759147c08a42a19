// Folds stored span states, with one thread for each output number.

#include "backends/gpu/kernels/span_fold.h"

namespace lanefold::gpu {
namespace {

constexpr int kMergeThreads = 64;
constexpr int kSpanBatch = 32;  // spans loaded before the first is folded, since the fold itself is a chain

struct MergeArguments {
  const float* states;
  const float* log_sums;
  const float* sinks;
  int heads;
  int spans;
  int head_size;
  Destination out;
};

KERNEL(kMergeThreads) merge_states(MergeArguments a) {
  await_inputs();
  const int column = block_y() * kMergeThreads + thread_index();
  if (column >= a.head_size) return;
  const size_t query = block_x();
  const float* log_sums = a.log_sums + query * a.spans;
  const float* states = a.states + query * a.spans * a.head_size + column;

  SpanFold fold(a.sinks != nullptr ? a.sinks[block_x() % a.heads] : -kInfinity);
  float sum = 0;
  for (int first = 0; first < a.spans; first += kSpanBatch) {
    float log_sum[kSpanBatch];
    float state[kSpanBatch];
    UNROLL
    for (int j = 0; j < kSpanBatch; ++j) {
      log_sum[j] = first + j < a.spans ? log_sums[first + j] : -kInfinity;
      state[j] = first + j < a.spans ? states[(first + j) * a.head_size] : 0;
    }
    UNROLL
    for (int j = 0; j < kSpanBatch; ++j) {
      fold.begin(log_sum[j]);
      fold.add(sum, log_sum[j] == -kInfinity ? 0 : state[j]);
    }
  }
  a.out.store(query * a.head_size + column, sum * fold.normaliser());
}

struct MergeKernel {
  static constexpr std::string_view kName = MergeStates::kName;

  static void launch(const MergeStates& op, const GpuCall& call) {
    const int head_size = width_of(call, op.out) / op.heads;
    call.stream->launch(merge_states, {{call.rows * op.heads, divide_up(head_size, kMergeThreads)}, kMergeThreads},
                        {call.address<float>(op.states), call.address<float>(op.log_sums), call.vector(op.sinks),
                         op.heads, op.spans, head_size, destination(call, op.out)});
  }
};

}  // namespace

std::vector<Port> merge_ports() { return {gpu_port<MergeStates, MergeKernel>()}; }

}  // namespace lanefold::gpu
