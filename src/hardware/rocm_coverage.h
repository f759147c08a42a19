#pragma once

// ROCm code runs on the targets that it was compiled for and on no others, so coverage is membership of a set.

#include <string>
#include <string_view>

#include "hardware/device.h"

namespace lanefold {

/// "gfx90a" of "GFX90a:sramecc+:xnack-".
std::string plain_gfx_target(std::string_view target);

/// Undetermined unless the list names the target, or names nothing but other single targets.
Coverage rocm_coverage(std::string_view built_for, std::string_view target);

/// 64 up to gfx9, 32 from gfx10 on, and 0 for what is no single target.
int wave_lanes_of(std::string_view target);

}  // namespace lanefold
