// The causal convolution. A thread takes one channel of a stretch of one sequence, and slides along it. The thread with
// the first stretch is the only one that reads the state, and so is the one that writes it.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {
namespace {

constexpr int kConvThreads = 128;
constexpr int kLoadedTokens = 8;
constexpr int kStretchTokens = 32;
static_assert(kLoadedTokens >= kMaxConvTaps - 1, "a later stretch must not reach back into the state");

struct ConvArguments {
  BatchView batch;
  Input in;
  int channels;
  int taps;
  const float* weight;
  const float* bias;
  SlotStates states;  // [past token][channel]
  int stretches;
  float* out;
};

KERNEL(kConvThreads) causal_conv(ConvArguments a) {
  const RowRange rows = a.batch.sequences[block_y()];
  const int channel = block_x() * kConvThreads + thread_index();
  const int length = round_up(divide_up(rows.count, a.stretches), kLoadedTokens);
  const int begin = block_z() * length;
  const int end = std::min(begin + length, rows.count);
  if (channel >= a.channels || begin >= end) return await_inputs();

  // The taps lie at the end of these arrays, after zeros.
  const int unused = kMaxConvTaps - a.taps;
  const int past = a.taps - 1;
  const Row first_row = a.batch.rows[rows.first];
  float* state = a.states.of(first_row) + channel;
  const float bias = a.bias != nullptr ? a.bias[channel] : 0;
  float weights[kMaxConvTaps];
  UNROLL
  for (int j = 0; j < kMaxConvTaps; ++j) weights[j] = j < unused ? 0 : a.weight[channel * a.taps + j - unused];
  await_inputs();

  const auto input = [&](int token) {
    if (token >= 0) return a.in(rows.first + token, channel);
    return first_row.position == 0 ? 0 : state[(past + token) * a.channels];
  };
  float inputs[kMaxConvTaps - 1 + kLoadedTokens];
  float next_state[kMaxConvTaps - 1];
  UNROLL
  for (int j = 0; j < kMaxConvTaps - 1; ++j) {
    inputs[j] = j < unused ? 0 : input(begin + j + 1 - kMaxConvTaps);
    next_state[j] = j < unused || begin > 0 ? 0 : input(rows.count + j + 1 - kMaxConvTaps);
  }
  for (int first = begin; first < end; first += kLoadedTokens) {
    UNROLL
    for (int t = 0; t < kLoadedTokens; ++t)
      inputs[kMaxConvTaps - 1 + t] = first + t < end ? a.in(rows.first + first + t, channel) : 0;
    UNROLL
    for (int t = 0; t < kLoadedTokens; ++t) {
      if (first + t >= end) break;
      float sum = bias;
      UNROLL
      for (int j = 0; j < kMaxConvTaps; ++j) sum = fmaf(weights[j], inputs[t + j], sum);
      a.out[static_cast<size_t>(rows.first + first + t) * a.channels + channel] = apply(Activation::silu, sum);
    }
    UNROLL
    for (int j = 0; j < kMaxConvTaps - 1; ++j) inputs[j] = j < unused ? 0 : inputs[kLoadedTokens + j];
  }
  UNROLL
  for (int j = 0; j < kMaxConvTaps - 1; ++j) {
    if (j >= unused && begin == 0) state[(j - unused) * a.channels] = next_state[j];
  }
}

struct ConvKernel {
  static constexpr std::string_view kName = CausalConv::kName;

  static void launch(const CausalConv& op, const GpuCall& call) {
    const int stretches = divide_up(call.rows, kStretchTokens);
    call.stream->launch(causal_conv,
                        {{divide_up(op.channels, kConvThreads), call.sequences(), stretches}, kConvThreads},
                        {call.batch, input(call, op.in), op.channels, op.taps, call.vector(op.weight),
                         call.vector(op.bias), call.state(op.state), stretches, call.address<float>(op.out)});
  }
};

}  // namespace

std::vector<Port> convolution_ports() { return {gpu_port<CausalConv, ConvKernel>()}; }

}  // namespace lanefold::gpu
