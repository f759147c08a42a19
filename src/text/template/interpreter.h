#pragma once

#include <ctime>

#include "text/template/syntax.h"

namespace lanefold::jinja {

/// What the template prints. Run it under a Budget.
Text interpret(const Body& body, const Dict& variables, std::time_t now);

}  // namespace lanefold::jinja
