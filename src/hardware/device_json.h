#pragma once

#include "base/json.h"
#include "hardware/device.h"

namespace lanefold {

/// As `lanefold devices --json` and the server report it.
Json json_of(const Device& device);

}  // namespace lanefold
