#include "engine/workload.h"

#include "plan/fake_backend.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

class WorkloadTest : public testing::Test {
 protected:
  Result<Blueprint> bind(std::string_view shape, const Workload& workload, uint64_t memory_limit = uint64_t{1} << 40) {
    Target target = device_.target();
    target.device.memory_limit_bytes = memory_limit;
    return bind_workload(must(Model::from_shape(shape, "bf16", 2)), target, workload);
  }

 private:
  FakeDevice device_;
};

TEST_F(WorkloadTest, TheDefaultContextIsTheModelsUpToACap) {
  EXPECT_EQ(must(bind("smollm2-135m", {})).limits.context, 8192);
  EXPECT_EQ(must(bind("llama-3.2-1b", {})).limits.context, 32768);
  EXPECT_EQ(must(bind("llama-3.2-1b", {.longest = 100})).limits.context, 100);
  EXPECT_EQ(must(bind("llama-3.2-1b", {.context = 40000})).limits.context, 40000);
  EXPECT_TRUE(refused(bind("smollm2-135m", {.context = 8193}), ErrorKind::context_length, "8192"));
}

TEST_F(WorkloadTest, TheDefaultContextIsTheLargestThatFits) {
  const size_t bytes = must(bind("smollm2-135m", {.context = 3200})).memory.total();
  EXPECT_EQ(must(bind("smollm2-135m", {}, bytes)).limits.context, 3200);
  EXPECT_EQ(must(bind("smollm2-135m", {}, bytes - 1)).limits.context, 3200 - kPageTokens);
}

TEST_F(WorkloadTest, WhatDoesNotFitIsRefusedAtLoadAndNeverShrunk) {
  const size_t bytes = must(bind("smollm2-135m", {.context = 3200})).memory.total();
  EXPECT_TRUE(
      refused(Plan::load(must(bind("smollm2-135m", {.context = 3200}, bytes - 1))), ErrorKind::out_of_memory, "needs"));
  EXPECT_TRUE(refused(Plan::load(must(bind("smollm2-135m", {}, 1000))), ErrorKind::out_of_memory, "needs"));
}

TEST(Limits, RowsFollowTheDeviceButNeverExceedTheJob) {
  EXPECT_EQ(limits_for({}, BackendKind::cpu, 8192).rows, 512);
  EXPECT_EQ(limits_for({}, BackendKind::cuda, 8192).rows, 2048);
  EXPECT_EQ(limits_for({}, BackendKind::cuda, 100).rows, 100);
  EXPECT_EQ(limits_for({.prompt_tokens = 7}, BackendKind::cuda, 8192).rows, 7);
  EXPECT_EQ(limits_for({.sequences = 32, .prompt_tokens = 7}, BackendKind::cuda, 8192).rows, 32);
}

}  // namespace
}  // namespace lanefold
