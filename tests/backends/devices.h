#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "plan/backend.h"

namespace lanefold {

/// `target` with one more name in its LANEFOLD_DISABLE list.
Target without(Target target, std::string_view name);

inline bool is_simulated(const Target& target) { return target.device.id.starts_with("sim:"); }

/// Runs once for each device in $LANEFOLD_TEST_DEVICES, with $LANEFOLD_DISABLE applied.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const Target& target() const { return target_; }
  bool simulated() const { return is_simulated(target_); }
  bool real_gpu() const { return target_.device.kind != BackendKind::cpu && !simulated(); }

 private:
  Target target_;
};

class Ports : public DeviceTest {};
class SameBits : public DeviceTest {};
class Draws : public DeviceTest {};

}  // namespace lanefold
