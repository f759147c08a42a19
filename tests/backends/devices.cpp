#include "backends/devices.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "backends/loader.h"

namespace lanefold {
namespace {

std::string environment(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

auto listed_devices() {
  std::istringstream list(environment("LANEFOLD_TEST_DEVICES", "cpu,sim:sm_80"));
  std::vector<std::string> devices;
  for (std::string device; std::getline(list, device, ',');) devices.push_back(device);
  return testing::ValuesIn(devices);
}

std::string test_name(const testing::TestParamInfo<std::string>& device) {
  std::string name = device.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace

Target without(Target target, std::string_view name) {
  std::string list(name);
  for (const std::string& earlier : target.disabled.names()) list += "," + earlier;
  target.disabled = Disabled(list);
  return target;
}

void DeviceTest::SetUp() {
  std::vector<std::string> warnings;
  const Result<Target> found = find_target(GetParam(), warnings);
  ASSERT_TRUE(found) << GetParam() << " cannot be opened: " << found.error().message;
  target_ = without(*found, environment("LANEFOLD_DISABLE", ""));
}

INSTANTIATE_TEST_SUITE_P(, Ports, listed_devices(), test_name);
INSTANTIATE_TEST_SUITE_P(, SameBits, listed_devices(), test_name);
INSTANTIATE_TEST_SUITE_P(, Draws, listed_devices(), test_name);

}  // namespace lanefold
