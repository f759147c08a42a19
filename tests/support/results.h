#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string_view>

#include "base/result.h"

namespace lanefold {

/// The value of a Result. An error ends the test with its message.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::unwrap(std::move(result));
}

/// For EXPECT_TRUE: the result is an error of this kind whose message holds these words.
template <class T>
testing::AssertionResult refused(const Result<T>& result, ErrorKind kind, std::string_view words) {
  if (result) return testing::AssertionFailure() << "it was accepted";
  const Error& error = result.error();
  if (error.kind == kind && error.message.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "kind " << static_cast<int>(error.kind) << ": " << error.message;
}

}  // namespace lanefold
