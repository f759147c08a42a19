// Passes over whole rows of logits. A row is cut into chunks of a fixed size, one for each block, and where the chunks'
// results must be combined, the block that finishes last does it.

#include <cfloat>

#include "backends/gpu/kernels/common.h"
#include "ops/sample_math.h"

namespace lanefold::gpu {
namespace {

constexpr int kChunkThreads = 256;
constexpr int kBatch = 8;
constexpr int kChunk = kChunkThreads * kBatch;
using Reducer = BlockReducer<kChunkThreads>;

struct LogitArguments {
  BatchView batch;
  const float* logits;
  int width;
  const TokenId* tokens;
  void* out;
  void* partials;  // 8 bytes for each chunk of each row
  int* counters;

  DEVICE const Output& output() const { return batch.outputs[block_y()]; }
  DEVICE size_t index(TokenId token) const { return static_cast<size_t>(block_y()) * width + token; }

  /// Calls `use(token, logit)` for this thread's share of the block's chunk.
  template <class Use>
  DEVICE void for_each_logit(Use use) const {
    const TokenId first = block_x() * kChunk;
    for_each_loaded<kChunkThreads, kBatch>(
        std::min(width - first, int{kChunk}), [&](int i) { return logits[index(first + i)]; },
        [&](int i, float logit) { use(first + i, logit); });
  }

  /// Hands in the chunk's result. The last block of a row to do so gets all of the row's, and the others null.
  template <class T>
  DEVICE const volatile T* gather(const T& result) const {
    static_assert(sizeof(T) == 8);
    T* results = static_cast<T*>(partials) + static_cast<size_t>(block_y()) * blocks_x();
    int arrived = 0;
    if (thread_index() == 0) {
      results[block_x()] = result;
      fence_device();
      arrived = atomic_add(&counters[block_y()], 1) + 1;
      fence_device();
    }
    if (shared_memory<Reducer>().reduce(arrived, Max()) < blocks_x()) return nullptr;
    if (thread_index() == 0) counters[block_y()] = 0;
    return results;
  }
};

KERNEL(kChunkThreads) adjust_logits(LogitArguments a) {
  const Output output = a.output();
  await_inputs();
  auto* out = static_cast<float*>(a.out);
  a.for_each_logit(
      [&](TokenId token, float logit) { out[a.index(token)] = a.batch.allows(output, token) ? logit : -INFINITY; });
  sync_block();
  for (int i = thread_index(); i < output.adjustment_count; i += kChunkThreads) {
    const Adjustment change = a.batch.adjustments[output.first_adjustment + i];
    if (change.token / kChunk == block_x() && a.batch.allows(output, change.token))
      out[a.index(change.token)] = adjust(a.logits[a.index(change.token)], change);
  }
}

KERNEL(kChunkThreads) add_gumbel_noise(LogitArguments a) {
  const Output output = a.output();
  const int position = a.batch.rows[output.row].position;
  await_inputs();
  a.for_each_logit([&](TokenId token, float logit) {
    static_cast<float*>(a.out)[a.index(token)] = noisy_score(logit, output.sampling, position, token);
  });
}

template <bool kNoisy>
KERNEL(kChunkThreads) best_token(LogitArguments a) {
  const Sampling sampling = kNoisy ? a.output().sampling : Sampling{};
  const int position = a.batch.rows[a.output().row].position;
  await_inputs();
  auto& reducer = shared_memory<Reducer>();
  uint64_t best = 0;
  a.for_each_logit([&](TokenId token, float logit) {
    best = Max()(best, rank_of(noisy_score(logit, sampling, position, token), token));
  });
  const volatile uint64_t* chunks = a.gather(reducer.reduce(best, Max()));
  if (chunks == nullptr) return;
  for (int i = thread_index(); i < blocks_x(); i += kChunkThreads) best = Max()(best, uint64_t{chunks[i]});
  best = reducer.reduce(best, Max());
  if (thread_index() == 0) static_cast<TokenId*>(a.out)[block_y()] = token_of(best);
}

struct ExpSum {
  float top;
  float total;  // of exp(logit - top)
};

/// `for_each(use)` calls `use(top, total)` for this thread's terms.
template <class ForEach>
DEVICE ExpSum sum_exponentials(ForEach for_each) {
  auto& reducer = shared_memory<Reducer>();
  ExpSum sum{-FLT_MAX, 0};
  for_each([&](float top, float) { sum.top = fmaxf(sum.top, top); });
  sum.top = reducer.reduce(sum.top, Max());
  for_each([&](float top, float total) { sum.total += total * expf(top - sum.top); });
  sum.total = reducer.reduce(sum.total, Sum());
  return sum;
}

KERNEL(kChunkThreads) token_logprob(LogitArguments a) {
  const TokenId scored = a.output().scored;
  await_inputs();
  const volatile ExpSum* chunks =
      a.gather(sum_exponentials([&](auto use) { a.for_each_logit([&](TokenId, float logit) { use(logit, 1); }); }));
  if (chunks == nullptr) return;
  // The tokens lie in the host's memory, so one thread alone reads them, and uses them last.
  const TokenId token = scored >= 0 || thread_index() > 0 ? scored : a.tokens[block_y()];
  const ExpSum row = sum_exponentials([&](auto use) {
    for (int i = thread_index(); i < blocks_x(); i += kChunkThreads) use(chunks[i].top, chunks[i].total);
  });
  if (thread_index() == 0) static_cast<float*>(a.out)[block_y()] = a.logits[a.index(token)] - row.top - logf(row.total);
}

template <class OpType, void (*kKernel)(LogitArguments)>
struct ChunkedKernel {
  static constexpr std::string_view kName = OpType::kName;

  static size_t scratch_bytes(const OpType& op, const Site& site) {
    return size_t{8} * site.bucket.rows * divide_up(width_of(site, *op.operands().reads.begin()), kChunk);
  }

  static void launch(const Unary& op, const GpuCall& call) {
    launch(TokenLogprob{.logits = op.in, .out = op.out}, call);
  }

  static void launch(const TokenLogprob& op, const GpuCall& call) {
    const int width = width_of(call, op.logits);
    call.stream->launch(kKernel, {{divide_up(width, kChunk), call.rows}, kChunkThreads, sizeof(Reducer)},
                        {call.batch, call.address<float>(op.logits), width, call.address<TokenId>(op.tokens),
                         call.address(op.out), call.scratch, call.counters});
  }
};

template <class OpType, void (*kKernel)(LogitArguments)>
Port chunked_port() {
  return gpu_port<OpType, ChunkedKernel<OpType, kKernel>>();
}

}  // namespace

std::vector<Port> logits_ports() {
  return {chunked_port<AdjustLogits, adjust_logits>(), chunked_port<GumbelMaxSample, best_token<true>>(),
          chunked_port<AddGumbelNoise, add_gumbel_noise>(), chunked_port<Argmax, best_token<false>>(),
          chunked_port<TokenLogprob, token_logprob>()};
}

}  // namespace lanefold::gpu
