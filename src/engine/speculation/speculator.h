#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/speculation/drafter.h"
#include "engine/speculation/hint_file.h"

namespace lanefold {

double steady_seconds();

/// A drafter under the policy, with the clock that judges it.
class Speculator {
 public:
  Speculator(std::unique_ptr<Drafter> drafter, std::optional<int> forced_depth, std::optional<HintFile> hints = {},
             std::function<double()> clock = steady_seconds);
  Speculator(const Speculator&) = delete;
  Speculator& operator=(const Speculator&) = delete;
  ~Speculator() { keep_hints(); }

  /// Begins a step. One that reads a prompt has no drafts, and is not timed.
  Status propose(std::span<Draft> drafts);
  /// Ends it. Gives the time that its guesses took to make.
  Result<double> finish_step(const Batch& batch, std::span<const RequestId> readers, int emitted);

  Verdict verdict() const { return policy_.verdict(); }

 private:
  void keep_hints() noexcept;

  std::unique_ptr<Drafter> drafter_;
  std::optional<HintFile> hints_;  // until it fails to be written
  std::function<double()> clock_;
  Policy policy_;
  Experience kept_;
  std::optional<double> began_;
  double proposed_ = 0;
};

}  // namespace lanefold
