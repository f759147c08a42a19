#include "hardware/choice.h"
#include "hardware/machines.h"
#include "support/results.h"

namespace lanefold {
namespace {

GpuFacts seen_8060s() {
  return {.kind = BackendKind::rocm,
          .pci_address = "0000:c5:00.0",
          .name = "AMD Radeon 8060S Graphics",
          .driver = "amdgpu",
          .own_bytes = 96 * kGiB,
          .gtt_bytes = 15 * kGiB,
          .gfx_target_version = 110501};
}

Device without_runtime(const GpuFacts& gpu) { return report_gpus({{gpu}}, not_built(gpu.kind)).at(0); }

TEST(Report, AComputeCapabilityExistsOnCudaAlone) {
  const Device amd = reported(radeon_8060s(), "gfx1151");
  EXPECT_EQ(name_of(vendor_of(amd.kind)), "AMD");
  EXPECT_EQ(amd.architecture, "gfx1151");
  EXPECT_FALSE(amd.compute_capability);
  EXPECT_EQ(amd.unusable, "");

  const Device nvidia = reported(nvidia_card(), "90");
  EXPECT_EQ(name_of(vendor_of(nvidia.kind)), "NVIDIA");
  EXPECT_EQ(nvidia.architecture, "sm_90");
  EXPECT_EQ(nvidia.compute_capability, (ComputeCapability{9, 0}));
  EXPECT_TRUE(nvidia.runs_sm_90a);
}

TEST(Report, AGpuIsDescribedWithoutItsRuntime) {
  const Device device = without_runtime(seen_8060s());
  EXPECT_EQ(device.id, "");
  EXPECT_EQ(device.architecture, "gfx1151");
  EXPECT_EQ(device.wave_lanes, 32);
  EXPECT_EQ(device.memory_bytes, 96 * kGiB);
  EXPECT_EQ(device.memory_kind, MemoryKind::integrated);
  EXPECT_EQ(device.unusable, "it was not built; build it");

  const Device instinct = without_runtime({.kind = BackendKind::rocm, .gfx_target_version = 90010});
  EXPECT_EQ(instinct.architecture, "gfx90a");
  EXPECT_EQ(instinct.wave_lanes, 64);
  EXPECT_EQ(instinct.memory_kind, MemoryKind::discrete);
}

TEST(Report, TheReasonIsTheLowestThingInTheWay) {
  GpuFacts gpu = seen_8060s();
  gpu.closed_file = "/dev/kfd";
  EXPECT_PRED2(holds, without_runtime(gpu).unusable, "/dev/kfd, which this user may not open; join its group");
  gpu.file_is_missing = true;
  EXPECT_PRED2(holds, without_runtime(gpu).unusable, "--device /dev/kfd");
  gpu.driver = "vfio-pci";
  EXPECT_PRED2(holds, without_runtime(gpu).unusable, "amdgpu driver, and it has vfio-pci");
}

TEST(Report, EveryDeviceIsJudgedAndListedOnce) {
  Device second = radeon_8060s();
  second.architecture = "gfx942:sramecc+:xnack-";
  second.pci_address = "0000:03:00.0";
  GpuFacts hidden = seen_8060s();
  hidden.pci_address = "0000:04:00.0";
  const std::vector<Device> devices =
      report_gpus({{hidden, seen_8060s()}}, {BackendKind::rocm, "gfx1151", std::vector{radeon_8060s(), second}});
  ASSERT_EQ(devices.size(), 3);
  EXPECT_EQ(devices[0].unusable, "");
  EXPECT_PRED2(holds, devices[1].unusable, "none for gfx942;");
  EXPECT_PRED2(holds, devices[2].unusable, "HIP_VISIBLE_DEVICES");
}

TEST(Report, ARefusalNamesTheBuiltListTheDeviceAndTheOption) {
  EXPECT_EQ(reported(radeon_8060s(), "gfx1030,gfx1100").unusable,
            "this build has ROCm code for gfx1030;gfx1100 and none for gfx1151; "
            "build again with -DLANEFOLD_ROCM_TARGETS=\"gfx1030;gfx1100;gfx1151\"");
  EXPECT_EQ(reported(nvidia_card(), "80-real").unusable,
            "this build has CUDA code for 80-real and none for sm_90; "
            "build again with -DCMAKE_CUDA_ARCHITECTURES=\"80-real;90\"");
  EXPECT_PRED2(holds, reported(nvidia_card({7, 5}), "native").unusable, "7.5 and lanefold needs 8.0");
}

TEST(Report, OnlyNotCoveredRefuses) {
  EXPECT_EQ(reported(radeon_8060s(), "gfx11-generic").unusable, "");
  EXPECT_EQ(reported(nvidia_card(), "native").unusable, "");
  const Device through_ptx = reported(nvidia_card(), "80");
  EXPECT_EQ(through_ptx.unusable, "");
  EXPECT_PRED2(holds, through_ptx.note, "PTX");
  EXPECT_FALSE(through_ptx.runs_sm_90a);
}

TEST(Report, AnOverrideIsToldAndLeavesAnApuAnApu) {
  Device disguised = radeon_8060s();
  disguised.architecture = "gfx1100";
  const Device device = reported(disguised, "gfx1100", {.gpus = {seen_8060s()}, .gfx_override = "11.0.0"});
  EXPECT_PRED2(holds, device.note, "HSA_OVERRIDE_GFX_VERSION=11.0.0");
  EXPECT_EQ(device.memory_kind, MemoryKind::integrated);
}

TEST(Report, AppleSiliconIsRecognisedAndToldThatItsGpuIsNotDriven) {
  const std::vector<Device> devices =
      report_gpus({.sysctl = {"Apple M3 Max", true, 128 * kGiB}}, not_built(BackendKind::metal));
  ASSERT_EQ(devices.size(), 1);
  EXPECT_EQ(name_of(vendor_of(devices[0].kind)), "Apple");
  EXPECT_EQ(devices[0].name, "Apple M3 Max");
  EXPECT_EQ(devices[0].memory_bytes, 128 * kGiB);
  EXPECT_EQ(devices[0].memory_kind, MemoryKind::unified);
  EXPECT_PRED2(holds, devices[0].unusable, "does not drive the GPU of Apple silicon yet");
}

TEST(Report, NeitherAnAmdApuNorAnIntelMacNorAnotherArmIsAppleSilicon) {
  EXPECT_EQ(reported(radeon_8060s(), "gfx1151").memory_kind, MemoryKind::integrated);
  EXPECT_TRUE(report_gpus({{seen_8060s()}}, not_built(BackendKind::metal)).empty());
  EXPECT_FALSE(is_apple_silicon({"Intel(R) Core(TM) i9-9980HK CPU @ 2.40GHz", false, 32 * kGiB}));
  EXPECT_FALSE(is_apple_silicon({"Neoverse-V2", true, 32 * kGiB}));
}

Device with_limit(Device device, uint64_t limit) {
  device.memory_limit_bytes = limit;
  return device;
}

class Auto : public testing::Test {
 protected:
  std::string choice(const std::vector<Device>& gpus) {
    const Device* best = must(best_gpu(gpus, warnings_));
    return best != nullptr ? best->id : "cpu";
  }

  const Device apu_ = with_limit(reported(radeon_8060s(), "gfx1151"), 76 * kGiB);
  const Device card_ = with_limit(reported(nvidia_card(), "90"), 8 * kGiB);
  const Device uncovered_ = reported(nvidia_card(), "80-real");
  std::vector<std::string> warnings_;
};

TEST_F(Auto, TakesACardBeforeAnIntegratedGpuAndThenTheRoomiest) {
  Device roomier = with_limit(card_, 9 * kGiB);
  roomier.id = "cuda:1";
  EXPECT_EQ(choice({}), "cpu");
  EXPECT_EQ(choice({apu_}), "rocm:0");
  EXPECT_EQ(choice({apu_, card_}), "cuda:0");
  EXPECT_EQ(choice({card_, roomier, apu_}), "cuda:1");
  EXPECT_EQ(choice({without_runtime(seen_8060s()), card_}), "cuda:0");
  EXPECT_TRUE(warnings_.empty());
}

TEST_F(Auto, RefusesIfTheOnlyGpuIsNotCovered) {
  EXPECT_TRUE(refused(best_gpu({&uncovered_, 1}, warnings_), ErrorKind::no_device, "--device cpu"));
}

TEST_F(Auto, WarnsOfACardThatItPassesOverForAnIntegratedGpu) {
  EXPECT_EQ(choice({uncovered_, apu_}), "rocm:0");
  ASSERT_EQ(warnings_.size(), 1);
  EXPECT_PRED2(holds, warnings_[0], "running on rocm:0 because NVIDIA card (cuda:0) cannot be used");
}

TEST_F(Auto, RunsOnTheCpuWithCauseAndRemedyIfTheRuntimeIsMissing) {
  EXPECT_EQ(choice({without_runtime(seen_8060s())}), "cpu");
  EXPECT_EQ(warnings_, std::vector<std::string>{"running on the CPU because AMD Radeon 8060S Graphics (0000:c5:00.0) "
                                                "cannot be used: it was not built; build it"});
}

TEST(NamedDevice, NeverFallsBack) {
  const RuntimeFacts runtime{BackendKind::cuda, "80-real", std::vector{nvidia_card(), nvidia_card({8, 6})}};
  const std::vector<Device> report = report_gpus({}, runtime);
  EXPECT_TRUE(refused(named_device(report, runtime, 0), ErrorKind::no_device, "none for sm_90"));
  EXPECT_EQ(must(named_device(report, runtime, 1)).architecture, "sm_86");
  EXPECT_TRUE(refused(named_device(report, runtime, 2), ErrorKind::no_device, "there is no cuda:2"));
  EXPECT_TRUE(refused(named_device({}, not_built(BackendKind::rocm), 0), ErrorKind::no_port, "it was not built"));
}

}  // namespace
}  // namespace lanefold
