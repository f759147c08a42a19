#include <random>

#include "engine/fake_model.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr Limits kLimits{.rows = 8, .sequences = 3, .outputs = 3, .context = 100, .pages = 21, .adjustments = 300};

std::vector<TokenId> text_of(int size, uint32_t seed = 0) {
  std::mt19937 random(seed);
  std::vector<TokenId> text(size);
  for (TokenId& token : text) token = static_cast<TokenId>(random() % kFakeVocabulary);
  return text;
}

/// A scheduler over the fake model, with every event kept.
struct Rig {
  explicit Rig(const Limits& limits = kLimits) : model(limits), scheduler(limits) {}

  /// Gives the rows that ran.
  int step() {
    const Batch& batch = scheduler.reserve();
    if (batch.rows.empty()) throw std::runtime_error("the scheduler is stuck");
    for (const Event& event : scheduler.commit(model.run(batch))) events[event.request].push_back(event);
    return static_cast<int>(batch.rows.size());
  }

  int drain() {
    int rows = 0;
    while (!scheduler.idle()) rows += step();
    return rows;
  }

  RequestId submit(const Request& request) { return must(scheduler.submit(request)); }

  FakeModel model;
  Scheduler scheduler;
  std::map<RequestId, std::vector<Event>> events;
};

TEST(Scheduler, ReadsAPromptInChunksAndThenOneRowAStep) {
  Rig rig;
  rig.submit({.prompt = text_of(19), .max_tokens = 3});
  rig.drain();
  std::vector<std::pair<size_t, size_t>> shapes;
  shapes.reserve(rig.model.batches.size());
  for (const Batch& batch : rig.model.batches) shapes.emplace_back(batch.rows.size(), batch.outputs.size());
  EXPECT_EQ(shapes, (decltype(shapes){{8, 0}, {8, 0}, {3, 1}, {1, 1}, {1, 1}}));
}

TEST(Scheduler, AStreamKeepsMovingBesideALongPrompt) {
  Rig rig;
  const RequestId stream = rig.submit({.prompt = text_of(2)});
  rig.step();
  rig.submit({.prompt = text_of(90)});
  for (int step = 0; step < 10; ++step) EXPECT_EQ(rig.step(), kLimits.rows);
  EXPECT_EQ(rig.events[stream].size(), 11);
}

TEST(Scheduler, EndsAtAStopTokenTheLengthOrTheContext) {
  Rig rig;
  const RequestId stopped = rig.submit({.prompt = text_of(5), .stop_tokens = text_of(100)});
  const RequestId counted = rig.submit({.prompt = text_of(5), .max_tokens = 4});
  const RequestId full = rig.submit({.prompt = text_of(kLimits.context)});
  rig.drain();
  const auto ending = [&](RequestId id) {
    return std::pair<int, Finish>(rig.events[id].size(), rig.events[id].back().finish);
  };
  EXPECT_EQ(ending(stopped), std::pair(1, Finish::stop_token));
  EXPECT_EQ(ending(counted), std::pair(4, Finish::max_tokens));
  EXPECT_EQ(ending(full), std::pair(1, Finish::context_full));
}

TEST(Scheduler, RefusesWhatCanNeverRun) {
  Scheduler scheduler({.context = 64, .pages = 2, .adjustments = 8});
  EXPECT_TRUE(refused(scheduler.submit({}), ErrorKind::bad_input, "no tokens"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(65)}), ErrorKind::context_length,
                      "65 tokens and the context holds 64"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3)}), ErrorKind::out_of_memory, "4 pages"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .max_tokens = 0}), ErrorKind::bad_input, "draw 0"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .scored_tokens = 3}), ErrorKind::bad_input, "3 of 3"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .penalties = {.presence = 1}}), ErrorKind::bad_input,
                      "penalties over 64"));
  EXPECT_TRUE(scheduler.idle());
}

TEST(Scheduler, ATemperatureThatWouldOverflowIsGreedy) {
  Rig rig;
  rig.submit({.prompt = text_of(1), .sampling = {.temperature = 1e-39F}});
  rig.submit({.prompt = text_of(1), .sampling = {.temperature = 0.01F}});
  const Batch& batch = rig.scheduler.reserve();
  EXPECT_EQ(batch.outputs.at(0).sampling.temperature, 0);
  EXPECT_EQ(batch.outputs.at(1).sampling.temperature, 0.01F);
}

TEST(Scheduler, ASecondTurnReadsOnlyItsNewText) {
  Limits limits = kLimits;
  limits.pages = divide_up(limits.context, kPageTokens);  // so the second turn needs every page that the first had
  Rig rig(limits);
  Request request{.prompt = text_of(30), .max_tokens = 8, .keep_prefix = true};
  const RequestId first = rig.submit(request);
  rig.drain();
  for (const Event& event : rig.events[first]) request.prompt.push_back(event.token);
  request.prompt.insert(request.prompt.end(), {1, 2, 3});
  request.max_tokens = kUnlimited;

  const RequestId second = rig.submit(request);
  EXPECT_EQ(rig.step(), 4);  // with the first turn's last token, which was drawn but never read
  rig.drain();
  EXPECT_EQ(rig.events[second], expected_events(request, second, limits.context));
}

TEST(Scheduler, ACancelledPrefillIsKeptForARetry) {
  Rig rig;
  const Request request{.prompt = text_of(50), .max_tokens = 1, .keep_prefix = true};
  const RequestId cancelled = rig.submit(request);
  const int done = rig.step() + rig.step() + rig.step();
  rig.scheduler.cancel(cancelled);
  EXPECT_TRUE(rig.scheduler.idle());
  rig.submit(request);
  EXPECT_EQ(rig.drain(), 50 - done);
}

TEST(Scheduler, ReusesNothingUnlessAskedToKeepIt) {
  Rig rig;
  for (int run = 0; run < 2; ++run) {
    rig.submit({.prompt = text_of(50), .max_tokens = 1});
    EXPECT_EQ(rig.drain(), 50);
    EXPECT_EQ(rig.scheduler.free_pages(), kLimits.pages);
  }
}

TEST(Runner, AFailedStepEndsItsRequestsAndLaterOnesStillRun) {
  const Limits limits{.rows = 8, .context = 32, .pages = 2};
  FakeModel model(limits);
  int steps = 0;
  Runner runner(limits, [&](const Batch& batch) -> Result<std::vector<Choice>> {
    if (++steps == 3) return fail(ErrorKind::system, "the device is gone");
    return model.run(batch);
  });
  const Request request{.prompt = text_of(4)};
  must(runner.submit(request));
  const RequestId waiting = must(runner.submit(request));
  must(runner.step());
  must(runner.step());
  EXPECT_TRUE(refused(runner.step(), ErrorKind::system, "gone"));

  std::vector<Event> events;
  while (!runner.idle()) std::ranges::copy(must(runner.step()).events, std::back_inserter(events));
  EXPECT_EQ(events, expected_events(request, waiting, limits.context));
  EXPECT_EQ(must(runner.step()).rows, 0);
}

/// Prompts begin alike, so that they share pages, and then part.
Request random_request(std::mt19937& random, int context) {
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  Request request{.prompt = text_of(1 + below(context)), .max_tokens = below(4) == 0 ? kUnlimited : 1 + below(20)};
  const auto size = static_cast<int>(request.prompt.size());
  if (below(2) == 0) request.prompt[below(size)] = below(kFakeVocabulary);
  if (below(3) == 0) request.stop_tokens = {below(kFakeVocabulary)};
  if (below(2) == 0) request.penalties = {1.5F, 0.25F, 0.5F, below(2) == 0 ? kUnlimited : below(12)};
  if (below(3) == 0) request.scored_tokens = below(size);
  if (request.scored_tokens > 0 && below(2) == 0) request.max_tokens = 0;
  request.sampling.seed = random();
  request.keep_prefix = below(2) == 0;
  return request;
}

TEST(Scheduler, EveryRequestGetsWhatItWouldAloneWhateverElseHappens) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto from = [&](int least, int count) { return least + static_cast<int>(random() % count); };
    Limits limits{.rows = from(1, 40), .sequences = from(1, 5), .outputs = from(1, 6), .context = from(1, 90)};
    limits.pages = from(divide_up(limits.context, kPageTokens), 15);
    limits.adjustments = limits.sequences * limits.context;

    Rig rig(limits);
    std::map<RequestId, std::vector<Event>> expected;
    for (int round = 0; round < 25; ++round) {
      const Request request = random_request(random, limits.context);
      const RequestId id = rig.submit(request);
      expected[id] = expected_events(request, id, limits.context);
      for (int steps = from(0, 12); steps > 0 && !rig.scheduler.idle(); --steps) rig.step();
      if (from(0, 4) > 0) continue;
      const RequestId cancelled = std::next(expected.begin(), from(0, round + 1))->first;
      rig.scheduler.cancel(cancelled);
      expected[cancelled].resize(std::min(expected[cancelled].size(), rig.events[cancelled].size()));
    }
    rig.drain();
    for (const auto& [id, events] : expected) ASSERT_EQ(rig.events[id], events);

    // This replaces whatever prefix is kept with one of a single page.
    rig.submit({.prompt = {0}, .max_tokens = 1, .keep_prefix = true});
    rig.drain();
    ASSERT_EQ(rig.scheduler.free_pages(), limits.pages - 1);
  }
}

}  // namespace
}  // namespace lanefold
