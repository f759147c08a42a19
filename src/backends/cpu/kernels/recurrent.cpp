// The kernels that carry a state along each sequence. A SIMD lane is one channel, so no sum crosses lanes, and each
// channel takes its tokens in order.
//
// A scan's state lies piece by piece: for a vector's worth of one head's channels, [state element][channel].

#include <hwy/cache_control.h>

#include "backends/cpu/call.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/recurrent.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

/// Channels to a task of the convolution: long enough runs of each row for the prefetchers.
constexpr int kConvChannels = 256;
/// Tokens that the scan takes for each time that it loads and stores the state.
constexpr int kScanTokens = 4;

/// Calls `work(rows, part, state)` for each of `parts` of each sequence. A part has `part_numbers` of the state, or the
/// last one fewer, and they are zero at the start of a text.
template <class Work>
void for_each_part(const CpuCall& call, StateId id, int parts, size_t part_numbers, const Work& work) {
  call.for_each(call.batch.sequence_count * parts, [&](int task) HWY_ATTR {
    const RowRange rows = call.batch.sequences[task / parts];
    const size_t first = task % parts * part_numbers;
    float* state = call.state(id).of(call.batch.rows[rows.first]) + first;
    if (call.batch.rows[rows.first].position == 0) {
      std::fill_n(state, std::min(part_numbers, (*call.program)[id].numbers - first), 0.0F);
    }
    work(rows, task % parts, state);
  });
}

struct HeadStep {
  HeadStep(const CpuCall& call, const Decay& decay, int r, int head) {
    const float x = call.row(decay.steps, r)[head] + call.vector(decay.bias)[head];
    const float softplus = std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
    step = std::clamp(softplus, decay.least_step, decay.most_step);
    kept = std::exp(call.vector(decay.rates)[head] * step);
  }

  float step;
  float kept;
};

/// The state of the channels in `piece`.
class PieceState {
 public:
  PieceState(float* head, Piece piece, int size) : first_(head + piece.first * size), channels_(piece.count) {}

  HWY_INLINE Floats operator[](int element) const { return Numbers(first_)[at(element)]; }
  HWY_INLINE void store(int element, Floats numbers) const { Numbers(first_).store(at(element), numbers); }

 private:
  Piece at(int element) const { return {element * channels_, channels_}; }

  float* first_;
  int channels_;
};

template <int kTokens>
HWY_NOINLINE void scan_tokens(const SsmUpdate& update, const CpuCall& call, int first_row, int head, float* states) {
  const SsmScan& op = update.scan;
  const int first_channel = head * op.head_size;
  const int size = op.state_size;
  float steps[kTokens];
  Floats kept[kTokens];
  const float* b[kTokens];
  const float* c[kTokens];
  for (int t = 0; t < kTokens; ++t) {
    const HeadStep step(call, op.decay, first_row + t, head);
    steps[t] = step.step;
    kept[t] = splat(step.kept);
    b[t] = call.row(op.in, first_row + t) + op.b_column(head);
    c[t] = call.row(op.in, first_row + t) + op.c_column(head);
  }
  for_each_piece(op.head_size, [&](Piece piece) HWY_ATTR {
    const auto x = [&](int t) HWY_ATTR { return Numbers(call.row(op.in, first_row + t) + first_channel)[piece]; };
    const PieceState state(states, piece, size);
    Floats pushes[kTokens];
    Floats sums[kTokens];
    unrolled<kTokens>([&](int t) HWY_ATTR {
      pushes[t] = x(t) * splat(steps[t]);
      sums[t] = x(t) * splat(call.vector(op.skips)[head]);
      // Rows are too far apart for the hardware to guess the next.
      const int later = std::min(first_row + kTokens + t, call.rows - 1);
      hwy::Prefetch(call.row(op.in, later) + first_channel + piece.first);
      if (given(update.gate.value)) hwy::Prefetch(call.row(update.gate, later) + first_channel + piece.first);
    });
    for (int n = 0; n < size; ++n) {
      Floats element = state[n];
      unrolled<kTokens>([&](int t) HWY_ATTR {
        element = hn::MulAdd(element, kept[t], pushes[t] * splat(b[t][n]));
        sums[t] = hn::MulAdd(element, splat(c[t][n]), sums[t]);
      });
      state.store(n, element);
    }
    unrolled<kTokens>([&](int t) HWY_ATTR {
      if (given(update.gate.value)) {
        sums[t] *= activate(Activation::silu, Numbers(call.row(update.gate, first_row + t) + first_channel)[piece]);
      }
      Numbers(call.row(op.out, first_row + t) + first_channel).store(piece, sums[t]);
    });
  });
}

void apply_delta_rule(const GatedDeltaRule& op, const CpuCall& call, int r, int head, float* states) {
  const int size = op.key_size;
  const float* query = call.row(op.in, r) + op.query_column(head);
  const float* key = call.row(op.in, r) + op.key_column(head);
  // These give sqrt(size) / length.
  const float query_scale = inverse_deviation(query, size, 0, kDeltaEpsilon / size) / size;
  const Floats key_scale = splat(inverse_deviation(key, size, 0, kDeltaEpsilon / size) / std::sqrt(size));
  const Floats kept = splat(HeadStep(call, op.decay, r, head).kept);
  const Floats strength = activate(Activation::sigmoid, splat(call.row(op.strengths, r)[head]));
  for_each_piece(op.value_size, [&](Piece piece) HWY_ATTR {
    const PieceState state(states, piece, size);
    // Even and odd elements are summed apart, since one chain of additions would leave the processor waiting.
    const auto sum_over = [&](const float* factors, const auto& element) HWY_ATTR {
      Floats even = splat(0);
      Floats odd = splat(0);
      for (int n = 0; n < size; n += 2) {
        even = hn::MulAdd(element(n), splat(factors[n]), even);
        if (n + 1 < size) odd = hn::MulAdd(element(n + 1), splat(factors[n + 1]), odd);
      }
      return even + odd;
    };
    const Floats recalled = sum_over(key, [&](int n) HWY_ATTR { return state[n]; }) * kept * key_scale;
    const Floats value = Numbers(call.row(op.in, r) + op.value_column(head))[piece];
    const Floats change = strength * (value - recalled) * key_scale;
    const Floats out = sum_over(query, [&](int n) HWY_ATTR {
      const Floats element = hn::MulAdd(state[n], kept, change * splat(key[n]));
      state.store(n, element);
      return element;
    });
    Numbers(call.row(op.out, r) + head * op.value_size).store(piece, out * splat(query_scale));
  });
}

}  // namespace

/// A task's state is [past token][channel].
void launch(const CausalConv& op, const CpuCall& call) {
  const int past = op.taps - 1;
  const auto convolve = [&](RowRange rows, int part, float* state) HWY_ATTR {
    const int first = part * kConvChannels;
    const int channels = std::min(kConvChannels, op.channels - first);
    const auto input = [&](int token) HWY_ATTR {
      return token < 0 ? state + (past + token) * channels : call.row(op.in, rows.first + token) + first;
    };
    float weights[kMaxConvTaps][kConvChannels];
    for (int channel = 0; channel < channels; ++channel) {
      for (int j = 0; j < op.taps; ++j) weights[j][channel] = call.vector(op.weight)[(first + channel) * op.taps + j];
    }
    for (int token = 0; token < rows.count; ++token) {
      const float* inputs[kMaxConvTaps];
      for (int j = 0; j < op.taps; ++j) inputs[j] = input(token - past + j);
      const Numbers out = call.row(op.out, rows.first + token) + first;
      for_each_piece(channels, [&](Piece piece) HWY_ATTR {
        Floats sum = given(op.bias) ? Numbers(call.vector(op.bias) + first)[piece] : splat(0);
        for (int j = 0; j < op.taps; ++j) sum = hn::MulAdd(Numbers(weights[j])[piece], Numbers(inputs[j])[piece], sum);
        out.store(piece, activate(Activation::silu, sum));
      });
    }
    for (int j = 0; j < past; ++j) std::copy_n(input(rows.count - past + j), channels, state + j * channels);
  };
  for_each_part(call, op.state, divide_up(op.channels, kConvChannels), kConvChannels * past, convolve);
}

void launch(const SsmUpdate& op, const CpuCall& call) {
  const auto scan = [&](RowRange rows, int head, float* state) HWY_ATTR {
    const int end = rows.first + rows.count;
    int r = rows.first;
    for (; r + kScanTokens <= end; r += kScanTokens) scan_tokens<kScanTokens>(op, call, r, head, state);
    for (; r < end; ++r) scan_tokens<1>(op, call, r, head, state);
  };
  for_each_part(call, op.scan.state, op.scan.heads, op.scan.head_size * op.scan.state_size, scan);
}

void launch(const SsmScan& op, const CpuCall& call) { launch(SsmUpdate{op}, call); }

void launch(const GatedDeltaRule& op, const CpuCall& call) {
  const auto scan = [&](RowRange rows, int head, float* state) HWY_ATTR {
    for (int r = rows.first; r < rows.first + rows.count; ++r) apply_delta_rule(op, call, r, head, state);
  };
  for_each_part(call, op.state, op.value_heads, op.value_size * op.key_size, scan);
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
