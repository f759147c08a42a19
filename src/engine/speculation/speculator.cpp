#include "engine/speculation/speculator.h"

#include <chrono>

#include "base/log.h"

namespace lanefold {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Speculator::Speculator(std::unique_ptr<Drafter> drafter, std::optional<int> forced_depth, std::optional<HintFile> hints,
                       std::function<double()> clock)
    : drafter_(std::move(drafter)),
      hints_(std::move(hints)),
      clock_(std::move(clock)),
      policy_(forced_depth, hints_ ? hints_->read() : Experience()),
      kept_(policy_.experience()) {}

Status Speculator::propose(std::span<Draft> drafts) {
  began_.reset();
  if (drafts.empty()) return {};
  Load load{static_cast<int>(drafts.size())};
  for (const Draft& draft : drafts) load.tokens += std::ssize(draft.text);
  const int depth = policy_.choose_depth(load);
  const bool in_doubt = policy_.doubts();
  for (Draft& draft : drafts) {
    draft.most = std::min(draft.most, depth);
    draft.in_doubt = in_doubt;
  }
  began_ = clock_();
  if (depth > 0) TRY(drafter_->propose(drafts));
  proposed_ = clock_();
  return {};
}

Result<double> Speculator::finish_step(const Batch& batch, std::span<const RequestId> readers, int emitted) {
  TRY(drafter_->observe(batch, readers));
  if (!began_) return 0.0;
  const Measurement step{static_cast<int>(batch.rows.size()), emitted, proposed_ - *began_, clock_() - proposed_};
  const bool was_settled = verdict().settled();
  policy_.record(step);
  if (!was_settled && verdict().settled()) keep_hints();  // for a server may never be stopped in good order
  return step.drafter_seconds;
}

void Speculator::keep_hints() noexcept {
  if (!hints_ || policy_.experience() == kept_) return;
  kept_ = policy_.experience();
  try {
    if (const Status written = hints_->write(kept_); !written) {
      log_warning(written.error().message);
      hints_.reset();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory left, a hint is not worth a word
  }
}

}  // namespace lanefold
