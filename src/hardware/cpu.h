#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "hardware/device.h"

namespace lanefold {

/// What one control group's files hold. Each is empty if the file is missing.
struct CgroupFacts {
  std::string cpu_max;  // "QUOTA PERIOD", where a quota of `max` or -1 is no limit
  std::string memory_max;
  std::string memory_current;
  std::string memory_stat;
};

/// What Linux says about the CPU and its memory, before any decision.
struct CpuFacts {
  std::string cpuinfo;
  std::string meminfo;
  int allowed_cpus = 1;              // in the affinity mask
  std::vector<CgroupFacts> cgroups;  // this process's and all above them, since each one's limits apply
};

/// The number of CPUs that this process may be scheduled on.
int allowed_cpus();

/// A probe asks for threads alone, since a limit from the user must stop those on memory from being read.
enum class CgroupLimits { threads, threads_and_memory };

/// Reads proc/ and sys/fs/cgroup/ under `root`. Both versions of cgroups are understood.
CpuFacts gather_cpu_facts(const std::filesystem::path& root = "/",
                          CgroupLimits limits = CgroupLimits::threads_and_memory);

/// Fills in all but the architecture, which is the back end's choice. Its threads are the allowed CPUs, or the whole
/// CPUs of a smaller quota. Its memory limit is the smaller of MemAvailable and the room in any cgroup.
Result<Device> describe_cpu(const CpuFacts& facts);

}  // namespace lanefold
