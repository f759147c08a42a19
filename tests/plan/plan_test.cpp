#include "plan/plan.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/inputs.h"
#include "backends/transformer.h"
#include "plan/fake_backend.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr Limits kLimits{.rows = 20, .sequences = 3, .outputs = 3, .context = 1100, .pages = 7, .adjustments = 2};
constexpr TransformerShape kShape{.hidden = 24, .head_size = 8, .mlp = 40, .samples = true};

class PlanTest : public testing::Test {
 protected:
  Binding bind(std::string_view disabled = "") {
    return must(bind_program(model_.program, device_.target(disabled), kLimits));
  }

  Batch batch(int rows, int end = 0) {
    Batch made = plain_batch(random_, rows, kShape.vocabulary, end);
    made.add_output(rows - 1, {});
    return made;
  }

  FakeDevice device_;
  Transformer model_{DType::f16, kShape};
  Random random_{1};
};

TEST_F(PlanTest, AllocatesExactlyItsMemoryPlanAndNothingAfterLoading) {
  for (const std::string_view disabled : {"", "fused_linear,paged_attention,rejection_sample"}) {
    ledger = {};
    const auto plan = must(Plan::load(bind(disabled)));
    EXPECT_EQ(ledger.allocated_bytes, plan->binding().memory.total());
    const int allocations = ledger.allocations;
    for (int rows = 1; rows <= kLimits.rows; ++rows) must(plan->run(batch(rows, rows * 55)));
    must(plan->poison());
    EXPECT_EQ(ledger.allocations, allocations);
  }
}

TEST_F(PlanTest, CountsCachesAndScratchFromTheLimits) {
  const MemoryPlan memory = bind().memory;
  EXPECT_EQ(memory.kv, 2 * 2 * 8 * sizeof(uint16_t) * kPageTokens * kLimits.pages);  // layers, keys and values, width
  EXPECT_EQ(memory.scratch, 100 * kLimits.rows + 1);
  EXPECT_EQ(ledger.opens, 0);
}

TEST_F(PlanTest, PacksATiedTableOnce) {
  must(Plan::load(bind()));
  EXPECT_EQ(ledger.packed_matrices, 1 + 2 * 5);
}

TEST_F(PlanTest, EveryFailedAllocationOrUploadIsAnError) {
  must(Plan::load(bind()));
  const Ledger whole = ledger;
  ASSERT_GT(whole.allocations, 5);
  for (int n = 0; n < whole.allocations; ++n) {
    ledger = {.failing_allocation = n};
    EXPECT_TRUE(refused(Plan::load(bind()), ErrorKind::out_of_memory, "the fake is full")) << n;
  }
  for (int n = 0; n < whole.uploads; ++n) {
    ledger = {.failing_upload = n};
    EXPECT_TRUE(refused(Plan::load(bind()), ErrorKind::system, "the fake is unplugged")) << n;
  }
}

TEST_F(PlanTest, OneByteOverBudgetIsRefusedBeforeAWeightIsRead) {
  Binding binding = bind();
  binding.target.device.memory_limit_bytes = binding.memory.total() - 1;
  EXPECT_TRUE(refused(Plan::load(binding), ErrorKind::out_of_memory, "use a shorter context"));
  EXPECT_EQ(ledger.opens + ledger.packed_matrices + ledger.uploads, 0);
  ++binding.target.device.memory_limit_bytes;
  EXPECT_TRUE(Plan::load(binding));
}

TEST_F(PlanTest, AStepTakesTheSmallestBucketThatHoldsIt) {
  const auto plan = must(Plan::load(bind()));
  for (const auto& [rows, end] : {std::pair{1, 256}, {2, 257}, {3, 1024}, {16, 1025}, {17, 1100}}) {
    must(plan->run(batch(rows, end)));
  }
  const std::vector<Bucket> expected{{1, 256}, {2, 1024}, {4, 1024}, {16, 1100}, {20, 1100}};
  EXPECT_TRUE(ledger.buckets == expected);
}

TEST_F(PlanTest, ABatchOutsideTheLimitsNeverReachesTheDevice) {
  const auto plan = must(Plan::load(bind()));
  const auto spoiled = [&](const std::function<void(Batch&)>& spoil) {
    Batch step = batch(4);
    spoil(step);
    return plan->run(step);
  };
  const auto bad = [](const auto& result, std::string_view words) {
    return refused(result, ErrorKind::bad_input, words);
  };
  EXPECT_TRUE(bad(plan->run({}), "0 rows"));
  EXPECT_TRUE(bad(plan->run(batch(21)), "21 rows"));
  EXPECT_TRUE(refused(plan->run(batch(1, 1101)), ErrorKind::context_length, "1101 tokens"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.sequences = {{0, 1}, {1, 1}, {2, 1}, {3, 1}}; }), "4 sequences"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.outputs.resize(4); }), "4 outputs"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.adjustments.resize(3); }), "3 penalties"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.pages[0] = 7; }), "page 7"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.pages[0] = -1; }), "page -1"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.rows[2].token = 99; }), "token 99"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.rows[2].token = -1; }), "token -1"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.outputs[0].scored = 99; }), "token 99"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.add_output(0, {}, std::array{Adjustment{99}}); }), "token 99"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.outputs[0].row = 4; }), "row 4"));
  EXPECT_TRUE(bad(spoiled([](Batch& b) { b.outputs[0].row = -1; }), "row -1"));
  EXPECT_TRUE(ledger.buckets.empty());
}

TEST_F(PlanTest, OnlyPinnedValuesCanBeWrittenAndRead) {
  const auto plan = must(Plan::load(bind()));
  const std::vector<float> numbers = random_.numbers(kLimits.outputs * kShape.hidden);
  must(plan->write(model_.hidden, numbers));
  EXPECT_EQ(must(plan->read(model_.hidden, kLimits.outputs)), numbers);
  must(plan->poison());
  EXPECT_TRUE(std::isnan(must(plan->read(model_.hidden, kLimits.outputs)).back()));

  const ValueId embedded = std::get<Embed>(model_.program.ops().front()).out;
  EXPECT_TRUE(refused(plan->read(embedded, 1), ErrorKind::bad_input, "not kept"));
  EXPECT_TRUE(refused(plan->write(embedded, numbers), ErrorKind::bad_input, "do not fit"));
  EXPECT_TRUE(refused(plan->read(model_.hidden, 100), ErrorKind::bad_input, "100 rows"));
}

}  // namespace
}  // namespace lanefold
