#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

namespace lanefold {

/// The numbers of guesses that the policy chooses among. With the token before them they fill a bucket of rows.
constexpr std::array kDraftDepths{0, 1, 3, 7};
/// What pays is learnt apart for 1 stream, 2, up to 4, and so on.
constexpr int kLoadClasses = 7;
/// Steps with guesses, after which a verdict is given.
constexpr int kSamplesRequired = 8;
constexpr int kMostSamples = 1 << 24;  // that are counted

/// What the steps of one depth gave and took, with the older ones fading.
struct Tally {
  double tokens = 0;  // for each stream
  double cost = 0;    // in plain steps
  int samples = 0;

  double speedup() const { return cost > 0 ? tokens / cost : 1; }
  bool operator==(const Tally&) const = default;
};

/// By load and depth. Being ratios, they hold from one run and one context to the next.
using Experience = std::array<std::array<Tally, kDraftDepths.size()>, kLoadClasses>;

/// A step in which every running request decodes.
struct Load {
  int streams = 1;
  int64_t tokens = 0;  // in all their texts
};

struct Measurement {
  int rows = 0;
  int emitted = 0;
  double drafter_seconds = 0;
  double target_seconds = 0;
};

/// Where the policy stands, for the latest load.
struct Verdict {
  bool forced = false;
  int depth = 0;
  int samples = 0;
  std::optional<double> speedup;  // of the best depth that was tried

  bool settled() const { return samples >= kSamplesRequired; }
};

/// Chooses each step's depth by the measured time for each emitted token. It also keeps the balance of all the time
/// that guessing has won and lost, and stops while that is in debt, so that even a useless drafter costs only the
/// allowance.
class Policy {
 public:
  explicit Policy(std::optional<int> forced_depth = {}, const Experience& experience = {});

  int choose_depth(const Load& load);
  /// Of the step for which it last chose.
  void record(const Measurement& step);

  /// Whether guessing has been tried at the latest load, and does not pay.
  bool doubts() const;
  Verdict verdict() const;
  const Experience& experience() const { return experience_; }

 private:
  /// The latest plain steps of one number of streams. Their median leaves out warm-up and other accidents.
  struct PlainSteps {
    std::array<double, 3> seconds{};
    size_t count = 0;
    int64_t tokens = 0;
    int64_t step = 0;
  };

  int load_class() const;
  size_t best_level() const;
  size_t level_to_probe(size_t best) const;
  void record_guessing(const Measurement& step, double plain_seconds);

  std::optional<int> forced_depth_;
  Experience experience_;
  std::array<std::array<int, kDraftDepths.size()>, kLoadClasses> uses_{};  // in this run
  std::map<int, PlainSteps> plain_;
  Load load_;
  size_t level_ = 0;  // in kDraftDepths
  int64_t steps_ = 0;
  int steps_to_probe_ = 0;  // at the best depth, which probes must not crowd out while the balance is low
  bool probes_deeper_ = true;
  double balance_;  // in plain steps
};

}  // namespace lanefold
