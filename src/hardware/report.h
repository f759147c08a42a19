#pragma once

// From facts to the description of each GPU. These functions read nothing, so tests can give them any machine.

#include <string_view>
#include <vector>

#include "hardware/machine.h"

namespace lanefold {

enum class Vendor { none, amd, nvidia, apple };

/// It follows from the back end that found the device, and from nothing else.
Vendor vendor_of(BackendKind kind);
/// "AMD"
std::string_view name_of(Vendor vendor);

bool is_apple_silicon(const SysctlFacts& sysctl);

/// What one back end says.
struct RuntimeFacts {
  BackendKind kind = BackendKind::cuda;
  std::string_view built_for;
  Result<std::vector<Device>> devices;  // or why it was not built, did not load or found nothing
};

/// The GPUs of one back end: first those that its runtime found, in its order, and then, without an id, those that only
/// the operating system shows. Each is usable or says why not. Their memory limits are left to budget.h.
std::vector<Device> report_gpus(const MachineFacts& machine, const RuntimeFacts& runtime);

}  // namespace lanefold
