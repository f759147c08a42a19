#pragma once

#include <exception>
#include <new>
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

inline Problem shutting_down() { return {503, "shutting_down", "the server is shutting down"}; }
inline Refusal client_left() { return refuse(499, "client_left", "the client has closed the connection"); }

/// Asking again would change nothing, so it is no 500, which clients repeat.
inline Refusal cannot_load(std::string_view id, const Error& error) {
  return refuse(400, error.kind == ErrorKind::out_of_memory ? "model_does_not_fit" : "model_not_loadable",
                formatted("cannot load {}: {}", id, error.message));
}

/// `work` gives a Result or an Outcome.
template <class Work>
auto without_exceptions(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::out_of_memory, "the machine is out of memory");
  } catch (const std::exception& error) {
    return fail(ErrorKind::system, "{}", error.what());
  }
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
