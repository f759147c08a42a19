#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/config.h"

namespace lanefold {

/// The config of a well-known model, with another number of layers if that is given.
Result<Config> shape_config(std::string_view name, std::optional<int> layers);

}  // namespace lanefold
