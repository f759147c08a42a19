#pragma once

#include <string_view>

#include "text/template/syntax.h"

namespace lanefold::jinja {

/// The result is never changed by rendering, so threads may share it.
Body parse(std::string_view source);

}  // namespace lanefold::jinja
