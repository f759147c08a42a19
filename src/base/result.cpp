#include "base/result.h"

#include <fmt/format.h>

namespace lanefold {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

Failure within(std::string_view place, const Error& error) { return fail(error.kind, "{}: {}", place, error.message); }

}  // namespace lanefold
