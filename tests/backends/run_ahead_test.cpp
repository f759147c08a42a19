// A step that is queued before the one before it has ended gives what it would have given after.

#include <map>

#include "backends/devices.h"
#include "backends/transformer.h"
#include "engine/runner.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr Limits kChainLimits{.rows = 8, .sequences = 3, .outputs = 3, .context = 64, .pages = 8, .adjustments = 80};

struct Served {
  std::map<RequestId, std::vector<Event>> events;
  int steps_ahead = 0;
};

/// One request arrives every third step. The first is cancelled after its fifth token.
Served serve_in_turn(const Target& target, const Transformer& model, const std::vector<Request>& requests) {
  Runner runner = must(Runner::load({must(bind_program(model.program, target, kChainLimits))}));
  must(runner.plan().poison());
  Served served;
  for (size_t step = 0; step < 3 * requests.size() || !runner.idle(); ++step) {
    if (step % 3 == 0 && step / 3 < requests.size()) must(runner.submit(requests[step / 3]));
    const Runner::Progress progress = must(runner.step());
    served.steps_ahead += progress.ran_ahead ? 1 : 0;
    for (const Event& event : progress.events) served.events[event.request].push_back(event);
    if (served.events[RequestId{0}].size() == 5) runner.cancel(RequestId{0});
  }
  EXPECT_EQ(runner.used_pages(), 0);
  return served;
}

TEST_P(SameBits, WhenTheHostRunsAhead) {
  if (target().device.kind == BackendKind::cpu) GTEST_SKIP() << "the CPU is its own host";
  const Transformer model(DType::f16, {.hidden = 32, .query_heads = 1, .mlp = 40, .samples = true});
  std::vector<Request> requests;
  for (const int length : {3, 12, 7, 2}) {
    requests.push_back({.prompt = std::vector<TokenId>(length, length),
                        .max_tokens = 14,
                        .sampling = {.temperature = 2, .seed = requests.size()},
                        .biases = {{length, 1}}});
  }
  const Target waiting = without(target(), "run_ahead");
  requests[1].stop_tokens = {serve_in_turn(waiting, model, requests).events[RequestId{1}].at(9).token};
  const Served expected = serve_in_turn(waiting, model, requests);
  EXPECT_EQ(expected.steps_ahead, 0);
  EXPECT_EQ(expected.events.at(RequestId{1}).back().finish, Finish::stop_token);

  for (const Target& hasty : {target(), without(target(), "graphs")}) {
    const Served served = serve_in_turn(hasty, model, requests);
    EXPECT_EQ(served.events, expected.events);
    EXPECT_GT(served.steps_ahead, 10);
  }
}

}  // namespace
}  // namespace lanefold
