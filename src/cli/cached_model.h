#pragma once

#include "base/json.h"
#include "checkpoint/hub/hub.h"

namespace lanefold {

/// What `pull`, `list` and `rm` say of a model under --json.
Json json_of(const CachedModel& model);

}  // namespace lanefold
