#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace lanefold {

/// What a caller may want to branch on. The message carries everything else.
enum class ErrorKind {
  bad_input,       // a file, flag or request that is malformed or past a stated limit
  not_found,       // a file or model that is not there
  unsupported,     // well formed, but a family, format or feature that lanefold lacks
  no_port,         // a kernel that the chosen back end does not have
  no_device,       // a device that is absent or unusable
  out_of_memory,   // more than the budget or the device holds
  context_length,  // more tokens than the context holds
  system,          // the operating system, the network or a driver failed
};

/// One sentence without a full stop: what is wrong, with the value, and then what to do about it.
struct Error {
  ErrorKind kind;
  std::string message;
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, without the compile time of <fmt/format.h>.
template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

template <class... Args>
[[nodiscard]] Failure fail(ErrorKind kind, fmt::format_string<Args...> pattern, Args&&... arguments) {
  return Failure(Error{kind, format_arguments(pattern, fmt::make_format_args(arguments...))});
}

/// The same error, told of a place: "config.json: ...".
[[nodiscard]] Failure within(std::string_view place, const Error& error);

namespace detail {
template <class T>
T unwrap(Result<T>&& result) {
  return *std::move(result);
}
inline void unwrap(Status&& /*status*/) {}
}  // namespace detail

}  // namespace lanefold

/// Gives the value of a Result, or returns its error from the enclosing function.
#define TRY(...) LANEFOLD_TRY_AS(LANEFOLD_JOIN(tried_, __COUNTER__), __VA_ARGS__)
#define LANEFOLD_TRY_AS(name, ...)                                  \
  ({                                                                \
    auto name = (__VA_ARGS__);                                      \
    if (!name) return ::lanefold::Failure(std::move(name).error()); \
    ::lanefold::detail::unwrap(std::move(name));                    \
  })
#define LANEFOLD_JOIN(a, b) LANEFOLD_JOIN_EXPANDED(a, b)
#define LANEFOLD_JOIN_EXPANDED(a, b) a##b
