#include "hardware/cpu.h"

#include <sched.h>

#include <thread>

#include "support/results.h"
#include "support/scratch_folder.h"

namespace lanefold {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr const char* kMeminfo = "MemTotal:       67108864 kB\nMemFree:  1024 kB\nMemAvailable:   33554432 kB\n";

/// A machine of 64 CPUs and 64 GiB, of which 32 are available.
Device within_cgroups(std::vector<CgroupFacts> cgroups) {
  return must(describe_cpu({.meminfo = kMeminfo, .allowed_cpus = 64, .cgroups = std::move(cgroups)}));
}

Device described_by(const ScratchFolder& root) {
  root.write("proc/meminfo", kMeminfo);
  CpuFacts facts = gather_cpu_facts(root.path());
  facts.allowed_cpus = 64;
  return must(describe_cpu(facts));
}

TEST(Cpu, WithNoCgroupItHasTheAllowedCpusAndTheAvailableMemory) {
  const Device device = within_cgroups({});
  EXPECT_EQ(device.id, "cpu");
  EXPECT_EQ(device.units, 64);
  EXPECT_EQ(device.memory_bytes, 64 * kGiB);
  EXPECT_EQ(device.memory_limit_bytes, 32 * kGiB);
}

TEST(Cpu, IsNamedByCpuinfoIfThatHasAName) {
  const char* cpuinfo = "processor\t: 0\nmodel\t\t: 97\nmodel name\t: AMD Ryzen 9 7950X 16-Core Processor   \n";
  EXPECT_EQ(must(describe_cpu({cpuinfo, kMeminfo})).name, "AMD Ryzen 9 7950X 16-Core Processor");
  EXPECT_EQ(must(describe_cpu({"processor\t: 0\nCPU part\t: 0xd0c\n", kMeminfo})).name, "CPU");
}

TEST(Cpu, ThreadsAreTheWholeCpusOfTheTightestQuota) {
  EXPECT_EQ(within_cgroups({{"250000 100000\n"}}).units, 2);
  EXPECT_EQ(within_cgroups({{"20000 100000\n"}}).units, 1);
  EXPECT_EQ(within_cgroups({{"400000 100000\n"}, {"800000 100000\n"}}).units, 4);
  for (const char* loose : {"max 100000\n", "-1\n 100000\n", "9900000 100000", "100000 0", " ", ""}) {
    EXPECT_EQ(within_cgroups({{loose}}).units, 64) << loose;
  }
}

TEST(Cpu, MemoryIsTheSmallerOfWhatIsAvailableAndTheCgroupsRoom) {
  const auto limit = [](const std::string& most, uint64_t charged, const std::string& stat = "") {
    return within_cgroups({{"", most, std::to_string(charged), stat}}).memory_limit_bytes;
  };
  const std::string eight = std::to_string(8 * kGiB);
  EXPECT_EQ(limit(eight, 3 * kGiB), 5 * kGiB);
  EXPECT_EQ(limit(eight, 3 * kGiB, "active_file 5\ninactive_file 2147483648\n"), 7 * kGiB);
  EXPECT_EQ(limit(eight, kGiB, "inactive_file 2147483648\n"), 8 * kGiB);
  EXPECT_EQ(limit(eight, 9 * kGiB), 0);
  EXPECT_EQ(limit("max\n", 3 * kGiB), 32 * kGiB);
  EXPECT_EQ(limit("9223372036854771712\n", 3 * kGiB), 32 * kGiB);
}

TEST(Cpu, UnknownMemoryIsAnError) {
  EXPECT_TRUE(refused(describe_cpu({.meminfo = "MemTotal: 1024 kB\n"}), ErrorKind::system, "/proc/meminfo"));
}

TEST(Cpu, ReadsVersionTwoCgroupsUpToTheRoot) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/pods/a:b\n");
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "300000 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/memory.max", "max\n");
  root.write("sys/fs/cgroup/pods/memory.max", "4294967296\n");
  root.write("sys/fs/cgroup/pods/memory.current", "2147483648\n");
  root.write("sys/fs/cgroup/pods/memory.stat", "inactive_file 1073741824\n");
  const Device device = described_by(root);
  EXPECT_EQ(device.units, 3);
  EXPECT_EQ(device.memory_limit_bytes, 3 * kGiB);
}

TEST(Cpu, ReadsVersionOneCgroupsThatAContainerMountsAtItsOwnGroup) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n0::/\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "500000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4294967296\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "2147483648\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 0\ntotal_inactive_file 1073741824\n");
  const Device device = described_by(root);
  EXPECT_EQ(device.units, 5);
  EXPECT_EQ(device.memory_limit_bytes, 3 * kGiB);
}

TEST(Cpu, AllowedCpusFollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t only_this{};
    CPU_SET(sched_getcpu(), &only_this);
    ASSERT_EQ(sched_setaffinity(0, sizeof only_this, &only_this), 0);
    EXPECT_EQ(must(describe_cpu(gather_cpu_facts())).units, 1);
  }).join();
}

}  // namespace
}  // namespace lanefold
