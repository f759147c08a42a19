#include "hardware/budget.h"

#include "base/sizes.h"
#include "hardware/machines.h"
#include "support/results.h"

namespace lanefold {
namespace {

class Budget : public testing::Test {
 protected:
  /// The machine has 31 GiB of free RAM unless a test says otherwise.
  Device budgeted(Device device, const GpuMemory& memory, std::optional<uint64_t> user_limit = {}) {
    const auto read_gpu = [&](const Device& /*device*/) {
      read_ += "gpu ";
      return memory;
    };
    const auto read_ram = [&]() -> Result<uint64_t> {
      read_ += "ram ";
      return free_ram_;
    };
    must(set_budget(device, user_limit, {read_gpu, read_ram}));
    return device;
  }

  const Device apu_ = reported(radeon_8060s(), "gfx1151");
  const Device mac_{.kind = BackendKind::metal, .memory_bytes = 64 * kGiB, .memory_kind = MemoryKind::unified};
  uint64_t free_ram_ = 31 * kGiB;
  std::string read_;
};

TEST_F(Budget, TheUsersLimitWinsAndNoLaterSourceIsRead) {
  for (const Device& device : {nvidia_card(), apu_, mac_, Device{}}) {
    const Device limited = budgeted(device, {.free_bytes = kGiB}, 40 * kGiB);
    EXPECT_EQ(limited.memory_limit_bytes, 40 * kGiB);
    EXPECT_EQ(limited.budget_source, BudgetSource::user);
  }
  EXPECT_EQ(read_, "");
}

TEST_F(Budget, EverySpellingOfALimitGoesThroughOneParser) {
  for (const char* text : {"8G", "8GB", "8GiB", "8589934592"}) EXPECT_EQ(must(parse_size(text)), 8 * kGiB) << text;
  EXPECT_EQ(must(parse_size("8.5g")), 8 * kGiB + 512 * kMiB);
}

TEST_F(Budget, ACardGivesItsFreeMemoryLessAStatedReserve) {
  const Device card = budgeted(nvidia_card(), {80 * kGiB, 50 * kGiB});
  EXPECT_EQ(card.memory_limit_bytes, 50 * kGiB - 912 * kMiB);
  EXPECT_EQ(explain_budget(card), "free memory less 912.00 MiB for the driver");
  EXPECT_EQ(read_, "gpu ");
  EXPECT_EQ(budgeted(nvidia_card(), {80 * kGiB, 100 * kMiB}).memory_limit_bytes, 0);
}

TEST_F(Budget, APartitionGivesNoMoreThanItHas) {
  EXPECT_EQ(budgeted(nvidia_card(), {160 * kGiB, 160 * kGiB}).memory_limit_bytes, 80 * kGiB - 912 * kMiB);
}

TEST_F(Budget, ACardWhoseFreeMemoryIsUnknownSaysSo) {
  const Device card = budgeted(nvidia_card(), {});
  EXPECT_EQ(card.memory_limit_bytes, 80 * kGiB - 912 * kMiB);
  EXPECT_EQ(card.budget_source, BudgetSource::device_total);
  EXPECT_EQ(budgeted({.memory_kind = MemoryKind::discrete}, {}).budget_source, BudgetSource::unknown);
}

TEST_F(Budget, AnApuWithALargeCarveOutGives80PercentOfItWhateverLinuxSees) {
  const Device apu = budgeted(apu_, {.own_bytes = 103079215104, .mappable_bytes = 15 * kGiB});
  EXPECT_EQ(in_binary_units(apu.memory_limit_bytes), "76.80 GiB");
  EXPECT_EQ(apu.budget_source, BudgetSource::integrated);
}

TEST_F(Budget, AnApuWithASmallCarveOutGives80PercentOfTheFreeRamThatItCanMap) {
  const GpuMemory memory{.own_bytes = 512 * kMiB, .mappable_bytes = 110 * kGiB};
  free_ram_ = 120 * kGiB;
  EXPECT_EQ(budgeted(apu_, memory).memory_limit_bytes, 88 * kGiB);
  free_ram_ = 50 * kGiB;
  EXPECT_EQ(budgeted(apu_, memory).memory_limit_bytes, 40 * kGiB);
}

TEST_F(Budget, AppleSiliconGivesItsUnifiedMemory) {
  const Device mac = budgeted(mac_, {});
  EXPECT_EQ(mac.memory_limit_bytes, 64 * kGiB);
  EXPECT_EQ(mac.budget_source, BudgetSource::unified);
  EXPECT_EQ(read_, "");
}

TEST_F(Budget, TheCpuGivesTheFreeRam) {
  EXPECT_EQ(budgeted({}, {}).memory_limit_bytes, 31 * kGiB);
  EXPECT_EQ(read_, "ram ");
}

}  // namespace
}  // namespace lanefold
