#pragma once

// What `kernels` and `inspect` say of quantised formats.

#include "base/json.h"
#include "plan/capability.h"

namespace lanefold {

Json json_of(std::string_view format, const Capability& capability);

/// Both tell of the formats that a model holds. The second prints nothing if it holds none.
Json formats_json(const Binding& binding);
Status print_formats(const Binding& binding);

}  // namespace lanefold
