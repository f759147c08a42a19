#include "engine/fake_model.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr Limits kLimits{.rows = 8,
                         .sequences = 3,
                         .outputs = 3,
                         .context = 100,
                         .pages = 21,
                         .adjustments = 300,
                         .vocabulary = kFakeVocabulary + 1};

/// A scheduler over the fake model, with every event kept.
struct Rig {
  explicit Rig(const Limits& limits = kLimits) : model(limits), scheduler(limits) {}

  /// Gives the rows that ran.
  int step() {
    const Batch& batch = scheduler.reserve();
    if (batch.rows.empty()) throw std::runtime_error("the scheduler is stuck");
    for (const Event& event : scheduler.commit(model.run(batch))) events[event.request].push_back(event);
    for (const Account& account : scheduler.accounts()) accounts[account.request] = account;
    return static_cast<int>(batch.rows.size());
  }

  int drain() {
    int rows = 0;
    while (!scheduler.idle()) rows += step();
    return rows;
  }

  RequestId submit(const Request& request) { return must(scheduler.submit(request)); }

  /// Runs it alone and checks its events. Gives the tokens that came from the cache.
  int reused_by(const Request& request) {
    const RequestId id = submit(request);
    const int rows = drain();
    EXPECT_EQ(events[id], expected_events(request, id, kLimits.context));
    EXPECT_EQ(rows, accounts[id].read_tokens - accounts[id].reused_tokens);
    return accounts[id].reused_tokens;
  }

  FakeModel model;
  Scheduler scheduler;
  std::map<RequestId, std::vector<Event>> events;
  std::map<RequestId, Account> accounts;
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
  for (int step = 0; step < 10; ++step) EXPECT_EQ(rig.step(), 1 + kLimits.rows / kShareBesideStreams);
  EXPECT_EQ(rig.events[stream].size(), 11);
}

TEST(Scheduler, AShortPromptGoesAheadOfALongOne) {
  Rig rig;
  const RequestId longer = rig.submit({.prompt = text_of(90)});
  const RequestId shorter = rig.submit({.prompt = text_of(3)});
  rig.step();
  EXPECT_EQ(rig.events[shorter].size(), 1);
  EXPECT_EQ(rig.accounts[longer].read_tokens, kLimits.rows - 3);
}

TEST(Scheduler, FourThatOutgrowThePoolAllFinish) {
  Limits limits = kLimits;
  limits.sequences = limits.outputs = 4;
  limits.pages = 256 / kPageTokens;
  Rig rig(limits);
  std::map<RequestId, Request> requests;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const Request request{.prompt = text_of(10, seed), .max_tokens = 90, .keep_prefix = true};
    requests[rig.submit(request)] = request;
  }
  rig.drain();
  for (const auto& [id, request] : requests) EXPECT_EQ(rig.events[id], expected_events(request, id, limits.context));
  EXPECT_EQ(rig.accounts.begin()->second.preemptions, 0);
  EXPECT_GT(rig.accounts.rbegin()->second.preemptions, 0);
}

TEST(Scheduler, LogitsThatAreNotNumbersEndOnlyTheirRequest) {
  Rig rig;
  const Request sound{.prompt = text_of(2), .max_tokens = 5};
  const RequestId bad = rig.submit({.prompt = {1, kPoisonToken}});
  const RequestId good = rig.submit(sound);
  rig.drain();
  ASSERT_EQ(rig.events[bad].size(), 1);
  EXPECT_TRUE(refused(check(rig.events[bad][0].finish), ErrorKind::bad_input, "not numbers"));
  EXPECT_EQ(rig.events[good], expected_events(sound, good, kLimits.context));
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
  Scheduler scheduler({.context = 64, .pages = 2, .adjustments = 8, .vocabulary = kFakeVocabulary});
  EXPECT_TRUE(refused(scheduler.submit({}), ErrorKind::bad_input, "no tokens"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(65)}), ErrorKind::context_length,
                      "65 tokens and the context holds 64"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3)}), ErrorKind::out_of_memory, "4 pages"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .max_tokens = 0}), ErrorKind::bad_input, "draw 0"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .scored_tokens = 3}), ErrorKind::bad_input, "3 of 3"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = text_of(3), .penalties = {.presence = 1}}), ErrorKind::bad_input,
                      "penalties over 64"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = {1, -1}}), ErrorKind::bad_input, "token -1 is outside"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = {1}, .biases = {{13, 1}}}), ErrorKind::bad_input, "token 13"));
  EXPECT_TRUE(refused(scheduler.submit({.prompt = {1}, .constraint = std::make_shared<FakeGrammar>()}),
                      ErrorKind::bad_input, "grammar"));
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

  EXPECT_EQ(rig.reused_by(request), 32);
}

TEST(Scheduler, TheTextUsedLongestAgoLosesItsEndFirst) {
  Limits limits = kLimits;
  limits.pages = 9;
  Rig rig(limits);
  const auto reused = [&](uint32_t seed) {
    return rig.reused_by({.prompt = text_of(49, seed), .max_tokens = 1, .keep_prefix = true});
  };
  EXPECT_EQ(reused(1) + reused(2), 0);
  EXPECT_EQ(reused(1), 48);
  EXPECT_EQ(reused(3), 0);
  EXPECT_EQ(reused(1), 48);
  EXPECT_EQ(reused(2), 32);
}

TEST(Scheduler, RequestsThatArriveTogetherReadTheirCommonStartOnce) {
  for (const int slots : {0, 6}) {
    Limits limits = kLimits;
    limits.slots = slots;
    Rig rig(limits);
    for (int i = 0; i < 3; ++i) rig.submit({.prompt = text_of(90), .max_tokens = 1, .keep_prefix = true});
    EXPECT_EQ(rig.drain(), 90 + 10 + 10) << slots << " slots";
  }
}

TEST(Scheduler, SnapshotsServeARetryTheNextTurnAndACommonStart) {
  Limits limits = kLimits;
  limits.sequences = 1;
  limits.slots = 4;
  limits.window = 20;
  Rig rig(limits);
  Request request{.prompt = text_of(50), .max_tokens = 20, .keep_prefix = true};
  EXPECT_EQ(rig.reused_by(request), 0);
  EXPECT_EQ(rig.reused_by(request), 32) << "the same again";
  for (const Event& event : rig.events.begin()->second) request.prompt.push_back(event.token);
  request.max_tokens = 1;
  EXPECT_EQ(rig.reused_by(request), 64) << "a next turn";
  request.prompt[20] = (request.prompt[20] + 1) % kFakeVocabulary;
  EXPECT_EQ(rig.reused_by(request), 0) << "an early change";
  request.prompt[20] = (request.prompt[20] + 1) % kFakeVocabulary;
  EXPECT_EQ(rig.reused_by(request), 16) << "another in that place";
}

TEST(Scheduler, ALongTextHoldsOnlyItsWindowsPages) {
  const Limits limits{
      .rows = 40, .context = 2000, .pages = 125, .slots = 1, .window = 33, .vocabulary = kFakeVocabulary};
  Rig rig(limits);
  rig.submit({.prompt = text_of(900), .max_tokens = 100});
  while (!rig.scheduler.idle()) {
    rig.step();
    ASSERT_LE(limits.window_pages() - rig.scheduler.states().free_pages(), 3);
  }
}

TEST(Scheduler, ACancelledPrefillIsKeptForARetry) {
  for (const int slots : {0, 4}) {
    Limits limits = kLimits;
    limits.rows = 20;
    limits.slots = slots;
    Rig rig(limits);
    const Request request{.prompt = text_of(90), .max_tokens = 1, .keep_prefix = true};
    const RequestId cancelled = rig.submit(request);
    rig.step();
    rig.step();
    rig.scheduler.cancel(cancelled);
    EXPECT_TRUE(rig.scheduler.idle());
    EXPECT_EQ(rig.reused_by(request), 32) << slots << " slots";
  }
}

TEST(Scheduler, ReusesNothingUnlessAskedToKeepIt) {
  Rig rig;
  for (int run = 0; run < 2; ++run) {
    rig.submit({.prompt = text_of(50), .max_tokens = 1});
    EXPECT_EQ(rig.drain(), 50);
    EXPECT_EQ(rig.scheduler.used_pages(), 0);
  }
}

TEST(Runner, AFailedStepEndsItsRequestsAndLaterOnesStillRun) {
  const Limits limits{.rows = 8, .context = 32, .pages = 2, .vocabulary = kFakeVocabulary};
  FakeModel model(limits);
  int steps = 0;
  Runner runner(limits, [&](const Batch& batch) -> Result<std::vector<Choice>> {
    if (++steps == 3) return fail(ErrorKind::system, "the device is gone");
    return model.run(batch);
  });
  const Request request{.prompt = text_of(4)};
  must(runner.submit(request));
  must(runner.step());
  must(runner.step());
  EXPECT_TRUE(refused(runner.step(), ErrorKind::system, "gone"));
  EXPECT_TRUE(runner.idle());

  const RequestId later = must(runner.submit(request));
  std::vector<Event> events;
  while (!runner.idle()) std::ranges::copy(must(runner.step()).events, std::back_inserter(events));
  EXPECT_EQ(events, expected_events(request, later, limits.context));
  EXPECT_EQ(must(runner.step()).rows, 0);
}

}  // namespace
}  // namespace lanefold
