#include <fstream>

#include "engine/fake_drafter.h"
#include "engine/speculation/lookup_drafter.h"
#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

std::vector<TokenId> looked_up(const std::vector<TokenId>& text, int most = 7) {
  Draft draft{.text = text, .most = most};
  must(LookupDrafter(1).propose({&draft, 1}));
  return draft.guesses;
}

TEST(Lookup, GoesOnAsTheLongestMatchDidAndNoFurtherThanItEarns) {
  using Tokens = std::vector<TokenId>;
  EXPECT_EQ(looked_up({1, 2, 3, 4, 5}), Tokens());
  EXPECT_EQ(looked_up({1, 2, 3, 4, 1, 2}), Tokens({3}));
  EXPECT_EQ(looked_up({1, 2, 3, 4, 5, 6, 7, 0, 3, 4, 9, 1, 2, 3, 4}), Tokens({5, 6, 7}));
  EXPECT_EQ(looked_up({1, 2, 3, 4, 5, 6, 7, 0, 3, 4, 9, 1, 2, 3, 4}, 2), Tokens({5, 6}));
  EXPECT_EQ(looked_up({1, 2, 1, 2, 1, 2, 1, 2}), Tokens({1, 2, 1, 2, 1}));
}

/// What two turns give, and how much of the second is reused.
std::pair<std::vector<Event>, int> two_turns(Request request, bool recurs, int depth, int& accepted) {
  const Limits limits{
      .rows = 64, .outputs = 8, .context = 128, .pages = 16, .slots = recurs ? 6 : 0, .vocabulary = kFakeVocabulary};
  FakeModel model(limits);
  auto owned = std::make_unique<FakeDrafter>();
  FakeDrafter& drafter = *owned;
  drafter.mistake = [calls = 0]() mutable { return ++calls % 11 == 0 ? 1 : 0; };
  Runner runner(
      limits, [&](const Batch& batch) { return model.run(batch); },
      std::make_unique<Speculator>(std::move(owned), depth), recurs);
  std::vector<Event> events;
  Account account;
  for (int turn = 0; turn < 2; ++turn) {
    const RequestId id = must(runner.submit(request));
    Request endless = request;
    endless.stop_tokens.clear();  // so that the guesses go on past a stop token
    drafter.learn(endless, id, limits.context);
    while (!runner.idle()) {
      const Runner::Progress progress = must(runner.step());
      for (const Event& event : progress.events) request.prompt.push_back(events.emplace_back(event).token);
      account = progress.accounts.front();
    }
    accepted += account.accepted_tokens;
    request.prompt.push_back(1);
  }
  return {events, account.reused_tokens};
}

TEST(Verification, GuessesPastAStopTokenChangeNeitherTheReplyNorTheCache) {
  int accepted = 0;
  for (const bool recurs : {false, true}) {
    for (int seed = 0; seed < 60; ++seed) {
      const Request request{
          .prompt = text_of(5 + seed % 20, seed), .max_tokens = 40, .stop_tokens = {3}, .keep_prefix = true};
      EXPECT_EQ(two_turns(request, recurs, 7, accepted), two_turns(request, recurs, 0, accepted)) << seed;
    }
  }
  EXPECT_GT(accepted, 500);
}

/// A machine on which a plain step takes a second.
struct Machine {
  double guess_seconds = 0;  // for the drafter to make one
  double row_seconds = 0;    // for the target to verify it
  double chance = 0;         // that it is right
  int streams = 1;
  std::mt19937 random;

  /// Gives the speed, as a multiple of the plain one.
  double run(Policy& policy, int tokens) {
    double seconds = 0;
    int emitted = 0;
    while (emitted < tokens) {
      const int depth = policy.choose_depth({streams, 100});
      int accepted = 0;
      while (accepted < depth && std::bernoulli_distribution(chance)(random)) ++accepted;
      const double noise = std::uniform_real_distribution(0.98, 1.02)(random);
      const Measurement step{streams * (1 + depth), streams * (1 + accepted), depth * guess_seconds,
                             noise + depth * row_seconds};
      policy.record(step);
      seconds += step.drafter_seconds + step.target_seconds;
      emitted += 1 + accepted;
    }
    return emitted / seconds;
  }
};

TEST(Policy, AUselessDrafterCostsLittle) {
  for (const double guess_seconds : {0.0, 0.2, 0.6}) {
    Policy policy;
    Machine machine{guess_seconds, 0.1};
    EXPECT_GT(machine.run(policy, 300), 0.97);
    EXPECT_GT(machine.run(policy, 3000), 0.985);
    EXPECT_TRUE(policy.verdict().settled());
    EXPECT_EQ(policy.verdict().depth, 0);
  }
}

TEST(Policy, DoubtsOnlyADrafterThatHasLost) {
  Policy policy;
  EXPECT_FALSE(policy.doubts());
  Machine{0.02, 0.05, 0}.run(policy, 100);
  EXPECT_TRUE(policy.doubts());
  Machine{0.02, 0.05, 1}.run(policy, 300);
  EXPECT_FALSE(policy.doubts());
  EXPECT_FALSE(Policy(3).doubts());
}

TEST(Policy, GuessesThatAreRightButSlowAreDeclined) {
  Policy policy;
  EXPECT_GT(Machine({0.6, 0.6, 1}).run(policy, 2000), 0.98);
  EXPECT_EQ(policy.verdict().depth, 0);
}

TEST(Policy, TheDepthFollowsTheTextAndTheLoad) {
  Policy policy;
  EXPECT_GT(Machine({0.02, 0.05, 1}).run(policy, 1000), 4);
  EXPECT_EQ(policy.verdict().depth, 7);
  EXPECT_GT(Machine({0.02, 0.9, 0.5, 8}).run(policy, 9000), 0.98);
  EXPECT_EQ(policy.verdict().depth, 0);
  EXPECT_GT(Machine({0.02, 0.05, 0}).run(policy, 5000), 0.98);
  EXPECT_EQ(policy.verdict().depth, 0);
  EXPECT_GT(Machine({0.1, 0.1, 0.8}).run(policy, 3000), 1.6);  // the best there is, at depth 3, is 1.85
}

TEST(Policy, WarmUpIsLeftOut) {
  Policy policy;
  Machine{0.02, 0.05, 1}.run(policy, 3);
  const int depth = policy.choose_depth({1, 100});
  ASSERT_GT(depth, 0);
  policy.record({1 + depth, 1 + depth, 500, 500});
  EXPECT_GT(Machine({0.02, 0.05, 1}).run(policy, 200), 3);
}

struct Hints : testing::Test {
  Hints() {
    Policy policy;
    Machine{0.02, 0.05, 1}.run(policy, 300);
    learnt = policy.experience();
    must(file_for(card).write(learnt));
  }

  HintFile file_for(const Device& device, std::string_view target = "a", std::string_view drafter = "b") const {
    return {folder.path(), target, drafter, device};
  }
  std::filesystem::path stored() const {
    return std::filesystem::directory_iterator(folder.path() / "speculation")->path();
  }

  const ScratchFolder folder;
  const Device card{.kind = BackendKind::rocm, .name = "A card", .architecture = "gfx1100"};
  Experience learnt;
};

TEST_F(Hints, ServeOnlyTheSameModelsOnTheSameDevice) {
  EXPECT_EQ(file_for(card).read(), learnt);
  EXPECT_EQ(Policy({}, file_for(card).read()).verdict().depth, 7);
  EXPECT_EQ(file_for(card, "c").read(), Experience());
  EXPECT_EQ(file_for(card, "a", "c").read(), Experience());
  std::array others{card, card, card};
  others[0].kind = BackendKind::cuda;
  others[1].architecture = "gfx1151";
  others[2].name = "Another card";
  for (const Device& other : others) EXPECT_EQ(file_for(other).read(), Experience());
}

TEST_F(Hints, OneThatCannotBeReadTellsNothing) {
  std::string text;
  std::getline(std::ifstream(stored()), text);
  const auto with = [&](std::string_view from, std::string_view to) {
    return std::string(text).replace(text.find(from), from.size(), to);
  };
  for (const std::string& spoilt :
       {std::string(), text.substr(0, 200), std::string("[1]"), with("\"version\":1", "\"version\":2"),
        with("gfx1100", "gfx1151"), with("\"cost\":", "\"cost\":-"), with("\"samples\":", "\"samples\":null,\"x\":")}) {
    std::ofstream(stored()) << spoilt;
    EXPECT_EQ(file_for(card).read(), Experience()) << spoilt;
  }
}

}  // namespace
}  // namespace lanefold
