#include "engine/speculation/policy.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lanefold {
namespace {

// The balance, in plain steps.
constexpr double kAllowance = 0.01;  // for each step, which pays for probes
constexpr double kMostSavings = 64;  // what a drafter that has won may lose again, as in catching up with a new prompt
constexpr double kOpeningBalance = 1;
constexpr double kOpeningBalanceIfEnabled = 4;

constexpr double kFading = 0.875;
constexpr double kLeastSpeedup = 1.02;
constexpr int kWarmUpSteps = 2;  // of each depth: they record graphs, touch memory and read the prompt
constexpr int kStepsBetweenProbes = 12;
constexpr int kStepsBetweenPlainSteps = 48;

double median(std::array<double, 3> numbers) {
  std::ranges::sort(numbers);
  return numbers[1];
}

}  // namespace

Policy::Policy(std::optional<int> forced_depth, const Experience& experience)
    : forced_depth_(forced_depth), experience_(experience), balance_(kOpeningBalance) {
  if (const Verdict known = verdict(); known.settled()) balance_ = known.depth > 0 ? kOpeningBalanceIfEnabled : 0;
}

int Policy::load_class() const {
  return std::min<int>(std::bit_width(static_cast<unsigned>(load_.streams - 1)), kLoadClasses - 1);
}

size_t Policy::best_level() const {
  const auto& tallies = experience_[load_class()];
  const auto* best = std::ranges::max_element(tallies, {}, &Tally::speedup);
  return best->speedup() >= kLeastSpeedup ? best - tallies.begin() : 0;
}

size_t Policy::level_to_probe(size_t best) const {
  const bool deeper = best + 1 < kDraftDepths.size() && (best <= 1 || probes_deeper_);
  return deeper ? best + 1 : best - 1;
}

int Policy::choose_depth(const Load& load) {
  load_ = load;
  if (forced_depth_) return *forced_depth_;
  PlainSteps& plain = plain_[load.streams];
  constexpr int kAlikeTokens = 256;
  if (std::abs(load.tokens - plain.tokens) > plain.tokens / 4 + int64_t{kAlikeTokens} * load.streams) plain = {};

  const bool knows_plain = plain.count >= plain.seconds.size() && steps_ - plain.step <= kStepsBetweenPlainSteps;
  if (!knows_plain || balance_ < 0) {
    level_ = 0;
  } else {
    level_ = steps_to_probe_ == 0 ? level_to_probe(best_level()) : best_level();
  }
  return kDraftDepths[level_];
}

void Policy::record(const Measurement& step) {
  if (forced_depth_) return;
  ++steps_;
  if (steps_to_probe_ > 0 && level_ == best_level()) --steps_to_probe_;
  balance_ += kAllowance;
  PlainSteps& plain = plain_[load_.streams];
  if (step.rows == load_.streams) {
    plain.seconds[plain.count++ % plain.seconds.size()] = step.target_seconds;
    plain.tokens = load_.tokens;
    plain.step = steps_;
  } else if (plain.count >= plain.seconds.size() && median(plain.seconds) > 0) {
    record_guessing(step, median(plain.seconds));
  }
  balance_ = std::min(balance_, kMostSavings);
}

void Policy::record_guessing(const Measurement& step, double plain_seconds) {
  if (level_ > 0 && ++uses_[load_class()][level_] <= kWarmUpSteps) return;
  // Rows cost no more together than one after another, so whatever goes beyond that was not their doing.
  const double most_cost = std::ceil(1.0 * step.rows / load_.streams);
  const double cost = step.drafter_seconds / plain_seconds + std::min(step.target_seconds / plain_seconds, most_cost);
  const double tokens = 1.0 * step.emitted / load_.streams;
  balance_ += tokens - cost;
  if (level_ == 0) return;  // a recurrent model has read its accepted guesses again

  // A probe that wins is repeated at once, so that a change in the text is followed quickly.
  auto& tallies = experience_[load_class()];
  if (const size_t best = best_level(); level_ != best && tokens / cost <= tallies[best].speedup()) {
    steps_to_probe_ = verdict().settled() ? kStepsBetweenProbes : 0;
    probes_deeper_ = !probes_deeper_;
  }
  Tally& tally = tallies[level_];
  tally = {tally.tokens * kFading + tokens, tally.cost * kFading + cost, std::min(tally.samples + 1, kMostSamples)};
}

bool Policy::doubts() const {
  const Verdict so_far = verdict();
  return so_far.samples > 0 && so_far.depth == 0;
}

Verdict Policy::verdict() const {
  if (forced_depth_) return {.forced = true, .depth = *forced_depth_};
  Verdict verdict{.depth = kDraftDepths[best_level()]};
  for (const Tally& tally : experience_[load_class()]) {
    verdict.samples += tally.samples;
    if (tally.samples > 0) verdict.speedup = std::max(verdict.speedup.value_or(0), tally.speedup());
  }
  return verdict;
}

}  // namespace lanefold
