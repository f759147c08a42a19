#pragma once

#include <stdexcept>
#include <utility>

#include "base/result.h"

namespace lanefold::jinja {

/// Almost any operation of a dynamic language can fail, so inside this library failures unwind as they do in Python.
/// ChatTemplate turns each into an Error; none gets past it.
struct Fault : std::runtime_error {
  Fault(ErrorKind of_kind, const std::string& message) : runtime_error(message), kind(of_kind) {}

  ErrorKind kind;
  int line = 0;  // of the template, from 1; 0 where no line is to blame
};

[[noreturn]] void throw_fault(ErrorKind kind, const std::string& message);

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw_fault(ErrorKind::bad_input, formatted(pattern, std::forward<Args>(arguments)...));
}

/// For what Jinja may well have, and this interpreter does not.
[[noreturn]] void lack(std::string_view feature);

}  // namespace lanefold::jinja
