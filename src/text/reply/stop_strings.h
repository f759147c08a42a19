#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lanefold {

/// Ends a text before the first stop string to be completed, holding back whatever may be the start of one.
class StopStrings {
 public:
  /// None may be empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// The text that is now known to be no part of a stop string. Not for use after a match.
  std::string push(char byte);
  /// What was held back, once no more can follow it.
  std::string release() { return std::exchange(held_, {}); }

  const std::optional<std::string>& match() const { return match_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> match_;
};

}  // namespace lanefold
