// Seeded runs of the engine in which anything may happen between two steps, and any allocation may fail.

#include <cstdlib>

#include "engine/fake_drafter.h"
#include "support/results.h"

namespace {

/// The allocation that fails, counted from now; none if 0.
int allocations_to_failure = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  const bool fails = allocations_to_failure == 1;
  if (allocations_to_failure > 0) --allocations_to_failure;
  if (fails) throw std::bad_alloc();
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace lanefold {
namespace {

class Simulation {
 public:
  Simulation(uint32_t seed, bool failures)
      : random_(seed),
        failures_(failures),
        limits_(random_limits(seed % 3)),
        model_(limits_),
        runner_(
            limits_, [this](const Batch& batch) { return forward(batch); }, random_speculator(), limits_.slots > 0) {}

  void run() {
    for (int round = 0; round < 30; ++round) {
      submit(random_request());
      for (int steps = below(12); steps > 0; --steps) {
        if (below(20) == 0 && !owed_.empty()) cancel(std::next(owed_.begin(), below(std::ssize(owed_)))->first);
        step();
      }
    }
    failures_ = false;
    drain();
    ASSERT_EQ(runner_.used_pages(), 0);
    ASSERT_EQ(runner_.used_slots(), 0);
  }

  int preemptions = 0;
  int failed_steps = 0;
  int accepted = 0;
  int rejected = 0;

 private:
  int below(int64_t bound) { return static_cast<int>(random_() % bound); }

  /// Of `kind` 0 for attention alone, 1 with recurrent states, and 2 with windows too.
  Limits random_limits(uint32_t kind) {
    Limits limits{.rows = 1 + below(40), .sequences = 1 + below(5), .outputs = 1 + below(16), .context = 1 + below(90)};
    limits.pages = divide_up(limits.context, kPageTokens) + below(12);
    limits.adjustments = std::max(limits.outputs, limits.sequences) * (limits.context + 2);
    limits.slots = kind > 0 ? limits.sequences + below(5) : 0;
    limits.window = kind > 1 ? 1 + below(40) : 0;
    limits.vocabulary = kFakeVocabulary;
    limits.masks = true;
    return limits;
  }

  std::unique_ptr<Speculator> random_speculator() {
    if (below(3) == 0) return nullptr;
    auto drafter = std::make_unique<FakeDrafter>();
    drafter->mistake = [this] { return below(5) == 0 ? below(5) - 2 : 0; };
    drafter_ = drafter.get();
    return std::make_unique<Speculator>(std::move(drafter), 1 + below(kMostBlockRows - 1));
  }

  /// Prompts begin alike, so that they share pages, and then part.
  Request random_request() {
    const int size = 1 + below(limits_.context);
    Request request{.prompt = text_of(size), .max_tokens = below(3) == 0 ? kUnlimited : 1 + below(20)};
    if (below(2) == 0) request.prompt[below(size)] = below(kFakeVocabulary);
    if (below(3) == 0) request.stop_tokens = {below(kFakeVocabulary)};
    if (below(2) == 0) request.penalties = {1.5F, 0.25F, 0.5F, below(2) == 0 ? kUnlimited : below(12)};
    if (below(3) == 0) request.biases = {{below(6), 2}, {6 + below(6), -1}};
    if (below(4) == 0) request.constraint = std::make_shared<FakeGrammar>(below(40));
    if (below(3) == 0) request.scored_tokens = below(size);
    if (request.scored_tokens > 0 && below(2) == 0) request.max_tokens = 0;
    request.sampling.seed = below(3);
    request.keep_prefix = below(4) > 0;
    return request;
  }

  /// Runs `call`, in which one allocation may fail.
  auto at_risk(const auto& call) {
    allocations_to_failure = failures_ && below(10) == 0 ? 1 + below(12) : 0;
    auto result = call();
    allocations_to_failure = 0;
    return result;
  }

  Result<std::vector<Choice>> forward(const Batch& batch) {
    const int postponed = std::exchange(allocations_to_failure, 0);
    if (failures_ && below(200) == 0) return fail(ErrorKind::out_of_memory, "the device has no memory");
    std::vector<Choice> choices = model_.run(batch);
    allocations_to_failure = postponed;
    return choices;
  }

  void submit(const Request& request) {
    Request copy = request;
    const Result<RequestId> id = at_risk([&] { return runner_.submit(std::move(copy)); });
    ASSERT_TRUE(id || (failures_ && id.error().kind == ErrorKind::out_of_memory));
    if (!id) return;
    if (drafter_ != nullptr) drafter_->learn(request, *id, limits_.context);
    const std::vector<Event> events = expected_events(request, *id, limits_.context);
    owed_[*id] = {events.begin(), events.end()};
  }

  void cancel(RequestId id) {
    at_risk([&] { return runner_.cancel(id), true; });
    owed_.erase(id);
  }

  void step() {
    const bool idle = runner_.idle();
    const Result<Runner::Progress> progress = at_risk([&] { return runner_.step(); });
    if (!progress) {
      ASSERT_TRUE(progress.error().kind == ErrorKind::out_of_memory && runner_.idle() && runner_.used_pages() == 0);
      ++failed_steps;
      owed_.clear();
      return;
    }
    ASSERT_EQ(progress->rows == 0, idle);
    for (const Event& event : progress->events) {
      std::deque<Event>& owed = owed_.at(event.request);
      ASSERT_EQ(event, owed.front());
      owed.pop_front();
      if (owed.empty()) owed_.erase(event.request);
    }
    for (const Account& account : progress->accounts) {
      preemptions = std::max(preemptions, account.preemptions);
      accepted = std::max(accepted, account.accepted_tokens);
      rejected = std::max(rejected, account.drafted_tokens - account.accepted_tokens);
    }
  }

  /// The oldest request reads a row in every step, but for those that others take to end, so this is ample.
  void drain() {
    const auto most_steps = std::ssize(owed_) * limits_.context * limits_.sequences * 2 + 1;
    for (int64_t steps = 0; !runner_.idle() && steps < most_steps; ++steps) step();
    ASSERT_TRUE(runner_.idle() && owed_.empty()) << "a request starves";
  }

  std::mt19937 random_;
  bool failures_;
  Limits limits_;
  FakeModel model_;
  FakeDrafter* drafter_ = nullptr;
  Runner runner_;
  std::map<RequestId, std::deque<Event>> owed_;
};

TEST(Simulation, EveryRequestGetsWhatItWouldAloneWhateverElseHappens) {
  int with_preemptions = 0;
  int with_guesses = 0;
  int failed_steps = 0;
  for (uint32_t seed = 0; seed < 900 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed, seed % 2 == 1);
    simulation.run();
    with_preemptions += simulation.preemptions > 0 ? 1 : 0;
    with_guesses += simulation.accepted > 0 && simulation.rejected > 0 ? 1 : 0;
    failed_steps += simulation.failed_steps;
  }
  EXPECT_GT(with_preemptions, 50);
  EXPECT_GT(with_guesses, 300);
  EXPECT_GT(failed_steps, 500);
}

}  // namespace
}  // namespace lanefold
