#include "hardware/cpu.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <optional>
#include <sstream>

#include "hardware/system_files.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

CgroupFacts read_cgroup(const fs::path& folder, bool version_two, CgroupLimits limits) {
  CgroupFacts facts{version_two ? contents(folder / "cpu.max")
                                : contents(folder / "cpu.cfs_quota_us") + " " + contents(folder / "cpu.cfs_period_us")};
  if (limits == CgroupLimits::threads) return facts;
  facts.memory_max = contents(folder / (version_two ? "memory.max" : "memory.limit_in_bytes"));
  facts.memory_current = contents(folder / (version_two ? "memory.current" : "memory.usage_in_bytes"));
  facts.memory_stat = contents(folder / "memory.stat");
  return facts;
}

std::vector<CgroupFacts> read_cgroups(const fs::path& root, CgroupLimits limits) {
  std::vector<CgroupFacts> cgroups;
  std::istringstream lines(contents(root / "proc/self/cgroup"));
  // A line is "ID:CONTROLLERS:PATH". Version 2 names no controllers; version 1 mounts each list under its name.
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    cgroups.push_back(read_cgroup(folder, controllers.empty(), limits));
    for (const fs::path& name : fs::path(path).relative_path()) {
      cgroups.push_back(read_cgroup(folder /= name, controllers.empty(), limits));
    }
  }
  return cgroups;
}

/// Rounds down, since a thread that is throttled holds up all the others at the next barrier.
std::optional<uint64_t> whole_cpus(const CgroupFacts& cgroup) {
  const std::string_view text = cgroup.cpu_max;
  const std::optional<uint64_t> quota = leading_number(text);
  const uint64_t period = leading_number(text.substr(text.find(' ') + 1)).value_or(0);
  if (!quota || period == 0) return std::nullopt;
  return std::max<uint64_t>(*quota / period, 1);
}

/// Inactive file pages count as free, since the kernel drops them before it refuses memory.
uint64_t bytes_in_use(const CgroupFacts& cgroup) {
  // Version 1 counts a group's descendants only under the longer name.
  const uint64_t own_inactive = leading_number(field(cgroup.memory_stat, "inactive_file")).value_or(0);
  const uint64_t inactive = leading_number(field(cgroup.memory_stat, "total_inactive_file")).value_or(own_inactive);
  const uint64_t charged = leading_number(cgroup.memory_current).value_or(0);
  return charged - std::min(charged, inactive);
}

}  // namespace

int allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};  // 8,192 CPUs, the most that Linux can be built for
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

CpuFacts gather_cpu_facts(const fs::path& root, CgroupLimits limits) {
  return {contents(root / "proc/cpuinfo"), contents(root / "proc/meminfo"), allowed_cpus(), read_cgroups(root, limits)};
}

Result<Device> describe_cpu(const CpuFacts& facts) {
  const std::optional<uint64_t> total_kib = leading_number(field(facts.meminfo, "MemTotal"));
  const std::optional<uint64_t> available_kib = leading_number(field(facts.meminfo, "MemAvailable"));
  if (!total_kib || !available_kib) {
    return fail(ErrorKind::system, "/proc/meminfo does not tell how much memory is available; mount /proc");
  }
  const std::string name = field(facts.cpuinfo, "model name");
  Device device{.kind = BackendKind::cpu,
                .id = "cpu",
                .name = name.empty() ? "CPU" : name.substr(0, name.find_last_not_of(' ') + 1),
                .memory_bytes = *total_kib << 10,
                .memory_limit_bytes = *available_kib << 10,
                .units = facts.allowed_cpus};
  for (const CgroupFacts& cgroup : facts.cgroups) {
    if (const std::optional<uint64_t> cpus = whole_cpus(cgroup)) {
      device.units = static_cast<int>(std::min<uint64_t>(device.units, *cpus));
    }
    if (const std::optional<uint64_t> limit = leading_number(cgroup.memory_max)) {
      device.memory_limit_bytes = std::min(device.memory_limit_bytes, *limit - std::min(*limit, bytes_in_use(cgroup)));
    }
  }
  return device;
}

}  // namespace lanefold
