#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"

namespace lanefold {

/// The table of a back end, loading its library from ../lib/lanefold beside the program if need be.
/// A back end that this build lacks is a `no_port` error that names it.
Result<const BackendTable*> load_backend(BackendKind kind);

/// The device that a value of --device names. A named device never falls back. `auto` takes a GPU if one can be used
/// and else the CPU, adding to `warnings` if the machine has a GPU that it passes over.
Result<Target> find_target(std::string_view choice, std::vector<std::string>& warnings);

}  // namespace lanefold
