#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"

namespace lanefold {

/// The table of a back end, loading its library from ../lib/lanefold beside the program if need be.
/// A back end that this build lacks is a `no_port` error that names it.
Result<const BackendTable*> load_backend(BackendKind kind);

/// The CPU and then every GPU, usable or not, each with its memory limit. It creates no GPU context.
Result<std::vector<Device>> report_devices(std::optional<uint64_t> memory_limit);

/// The device of that report that a value of --device names; hardware/choice.h has the rules. Adds to `warnings` what
/// the user must be told of the choice.
Result<Target> find_target(std::string_view choice, std::vector<std::string>& warnings,
                           std::optional<uint64_t> memory_limit = {});

}  // namespace lanefold
