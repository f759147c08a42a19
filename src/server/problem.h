#pragma once

#include <string>
#include <utility>

#include "base/result.h"

namespace lanefold::server {

/// Why a request gets no reply. Each protocol puts it in its own shape.
struct Problem {
  Problem(int http_status, std::string name, std::string text)
      : status(http_status), code(std::move(name)), message(std::move(text)) {}

  /// Implicit, so that TRY serves in a function that gives an Outcome.
  Problem(Error error) : message(std::move(error.message)) {
    switch (error.kind) {
      case ErrorKind::bad_input:
      case ErrorKind::not_found: code = "invalid_request"; break;
      case ErrorKind::unsupported: code = "unsupported"; break;
      case ErrorKind::context_length: code = "context_length_exceeded"; break;
      case ErrorKind::no_port:
      case ErrorKind::no_device:
      case ErrorKind::out_of_memory:
      case ErrorKind::system:
        status = 500;
        code = "server_error";
        break;
    }
  }

  int status = 400;
  std::string code;  // for programs, and for the log: it holds nothing of the request
  std::string message;
};

template <class T>
using Outcome = tl::expected<T, Problem>;
using Refusal = tl::unexpected<Problem>;

inline Refusal refuse(int status, std::string code, std::string message) {
  return Refusal(Problem(status, std::move(code), std::move(message)));
}

template <class T>
T unwrap(Outcome<T>&& outcome) {
  return *std::move(outcome);
}
inline void unwrap(Outcome<void>&& /*outcome*/) {}

}  // namespace lanefold::server

/// TRY, for an Outcome.
#define TRY_OUTCOME(...)                                                          \
  ({                                                                              \
    auto attempt = (__VA_ARGS__);                                                 \
    if (!attempt) return ::lanefold::server::Refusal(std::move(attempt).error()); \
    ::lanefold::server::unwrap(std::move(attempt));                               \
  })
