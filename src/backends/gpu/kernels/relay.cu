// The one kernel between two chained steps. A copy engine would take longer to start than this takes to end.

#include "backends/gpu/kernels/relay.h"
#include "backends/gpu/platform/platform.h"

namespace lanefold::gpu {
namespace {

constexpr int kRelayThreads = 256;
constexpr int kRowWords = sizeof(Row) / sizeof(uint32_t);
static_assert(offsetof(Row, token) == 0);

KERNEL(kRelayThreads) relay_batch(Relay a) {
  await_inputs();
  const int word = block_x() * kRelayThreads + thread_index();
  if (word >= a.words) return;
  const int in_rows = word - a.first_row_word;
  const int row = in_rows / kRowWords;
  if (in_rows < 0 || row >= a.rows || in_rows % kRowWords != 0) {
    a.to[word] = a.from[word];
    return;
  }
  const TokenId token = a.drawn.tokens[row];
  const float logprob = a.drawn.logprobs[row];
  a.to[word] = token >= 0 && token < a.vocabulary ? token : 0;  // after logits that are not numbers, it may be any
  a.kept_tokens[row] = token;
  a.kept_logprobs[row] = logprob;
}

}  // namespace

void launch_relay(Stream& stream, const Relay& relay) {
  stream.launch(relay_batch, {{divide_up(relay.words, kRelayThreads)}, kRelayThreads}, relay);
}

}  // namespace lanefold::gpu
