#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "hardware/cuda_coverage.h"
#include "hardware/rocm_coverage.h"

namespace lanefold {
namespace {

using enum Coverage;

void expect_rocm(std::initializer_list<const char*> lists, std::initializer_list<const char*> targets,
                 Coverage verdict) {
  for (const char* list : lists) {
    for (const char* target : targets) EXPECT_EQ(rocm_coverage(list, target), verdict) << list << " on " << target;
  }
}

TEST(RocmCoverage, AListedTargetIsCoveredHoweverTheListIsSpelt) {
  expect_rocm({"gfx1100;gfx1151", "gfx1100, GFX1151", ";;gfx1151;;", "gfx1100\tgfx1151\r\n", "gfx1151;gfx11-generic"},
              {"gfx1151"}, machine_code);
  expect_rocm({"gfx90a:xnack+", "gfx90a"}, {"gfx90a", "gfx90a:sramecc+:xnack-"}, machine_code);
}

TEST(RocmCoverage, ANeighbourOrALaterTargetIsNotCovered) {
  expect_rocm({"gfx1100;gfx1151"}, {"gfx1150", "gfx1103", "gfx1200"}, not_covered);
}

TEST(RocmCoverage, AGenericTargetLeavesItToTheTrialLaunch) {
  expect_rocm({"gfx11-generic", "gfx1100;gfx11-generic"}, {"gfx1151", "gfx1030"}, undetermined);
}

TEST(RocmCoverage, WhatIsNotUnderstoodNeverRefuses) {
  expect_rocm({"", "gfx", "sm_89", "gfx1100;native"}, {"gfx1151"}, undetermined);
  expect_rocm({"gfx1100"}, {"", "unknown"}, undetermined);
}

TEST(RocmCoverage, WavesAre64LanesOnGfx9And32FromGfx10) {
  for (const char* target : {"gfx90a", "gfx942", "gfx950", "gfx90a:xnack-"}) EXPECT_EQ(wave_lanes_of(target), 64);
  for (const char* target : {"gfx1030", "gfx1100", "gfx1151", "gfx1201"}) EXPECT_EQ(wave_lanes_of(target), 32);
  EXPECT_EQ(wave_lanes_of(""), 0);
}

struct CudaRow {
  const char* built_for;
  ComputeCapability device;
  Coverage verdict;
};

TEST(CudaCoverage, FollowsTheOrdering) {
  const std::vector<CudaRow> rows{
      {"80", {8, 6}, machine_code},      {"80", {9, 0}, ptx},
      {"80", {7, 5}, not_covered},       {"86", {8, 0}, not_covered},
      {"80-real", {8, 9}, machine_code}, {"80-real", {9, 0}, not_covered},
      {"80-virtual", {8, 0}, ptx},       {"80-virtual;90-real", {9, 0}, machine_code},
      {"90a", {9, 0}, machine_code},     {"90a", {10, 0}, not_covered},
      {"100a", {10, 3}, not_covered},    {"100f", {10, 3}, machine_code},
      {"100f", {12, 0}, not_covered},    {"103f", {10, 0}, not_covered},
      {"80;90a", {12, 0}, ptx},          {"", {9, 0}, undetermined},
      {"native", {9, 0}, undetermined},  {"80-real;all", {9, 0}, undetermined},
  };
  for (const auto& [built_for, device, verdict] : rows) {
    EXPECT_EQ(cuda_coverage(built_for, device), verdict) << built_for << " on " << device.major << "." << device.minor;
  }
}

TEST(CudaCoverage, HopperPortsNeed90InTheListAndExactlyThatDevice) {
  for (const char* list : {"90", "90a", "80-real;90", "90a-real"}) EXPECT_TRUE(runs_sm_90a(list, {9, 0})) << list;
  for (const char* list : {"80", "89", "", "native"}) EXPECT_FALSE(runs_sm_90a(list, {9, 0})) << list;
  EXPECT_FALSE(runs_sm_90a("80;90a", {12, 0}));
  EXPECT_FALSE(runs_sm_90a("80;90a", {8, 9}));
}

TEST(Coverage, IgnoresTheOrderOfTheListAndNeverRefusesBecauseItGrew) {
  std::vector<std::string> words{"80",     "86-real", "90a",           "100f",          "120-virtual",
                                 "native", "gfx1100", "gfx90a:xnack+", "gfx11-generic", "gfx1151"};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::ranges::shuffle(words, random);
    const ComputeCapability device{static_cast<int>(7 + random() % 6), static_cast<int>(random() % 10)};
    const std::string shorter = words[0] + ";" + words[1];
    const std::string swapped = words[1] + " ," + words[0];
    const std::string longer = shorter + ";" + words[2];
    EXPECT_EQ(cuda_coverage(shorter, device), cuda_coverage(swapped, device)) << shorter;
    EXPECT_EQ(rocm_coverage(shorter, "gfx1151"), rocm_coverage(swapped, "gfx1151")) << shorter;
    EXPECT_TRUE(cuda_coverage(longer, device) != not_covered || cuda_coverage(shorter, device) == not_covered);
    EXPECT_TRUE(rocm_coverage(longer, "gfx1151") != not_covered || rocm_coverage(shorter, "gfx1151") == not_covered);
  }
}

}  // namespace
}  // namespace lanefold
