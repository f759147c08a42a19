// The samplers against exact probabilities. That they give the reference's very tokens is in ports_test.cpp.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/devices.h"
#include "backends/inputs.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr int kVocabulary = 70;  // the tokens that are not listed below have logits of -inf
constexpr int kRows = 128;

/// In falling order, so that what a filter keeps is the first few. Their running sums are .3 .5 .65 .75 .85 .92 .97 1.
constexpr std::array kProbabilities{0.3, 0.2, 0.15, 0.1, 0.1, 0.07, 0.05, 0.03};
constexpr std::array kTokens{33, 2, 69, 64, 0, 31, 32, 17};

struct Experiment {
  std::string_view name;
  Sampling sampling;
  size_t kept;
};

constexpr std::array kExperiments{
    Experiment{"no filter", {.temperature = 1}, 8},
    Experiment{"a low temperature", {.temperature = 0.7F}, 8},
    Experiment{"top-k, which keeps a tie", {.top_k = 4, .temperature = 1}, 5},
    Experiment{"top-p, before the temperature", {.top_p = 0.6F, .temperature = 3}, 3},
    Experiment{"min-p, before the temperature", {.min_p = 0.2F, .temperature = 2}, 6},
    Experiment{"top-p over what top-k left", {.top_k = 3, .top_p = 0.7F, .temperature = 1}, 2},
};

/// What a chi-square variable with 1 to 7 degrees of freedom exceeds once in 10,000 times.
constexpr std::array kCriticalValues{15.14, 18.42, 21.11, 23.51, 25.74, 27.86, 29.88};

void expect_fit(const Experiment& experiment, std::span<const float> draws, std::string_view sampler, size_t kept) {
  std::vector<double> shares(kept);
  for (size_t i = 0; i < kept; ++i) shares[i] = std::pow(kProbabilities[i], 1 / experiment.sampling.temperature);
  const double scale = static_cast<double>(draws.size()) / std::reduce(shares.begin(), shares.end());
  double chi_square = 0;
  size_t counted = 0;
  for (size_t i = 0; i < kept; ++i) {
    const auto count = std::ranges::count(draws, static_cast<float>(kTokens[i]));
    chi_square += std::pow(static_cast<double>(count) - shares[i] * scale, 2) / (shares[i] * scale);
    counted += count;
  }
  EXPECT_EQ(counted, draws.size()) << sampler << " drew a dropped token with " << experiment.name;
  EXPECT_LT(chi_square, kCriticalValues[kept - 2]) << sampler << " with " << experiment.name;
}

/// Two draws differ in only the position, only the choice or only the seed, so each must enter the noise.
Batch draw_batch(const Sampling& settings, int step) {
  Batch batch;
  for (int choice = 0; choice < 8; ++choice) {
    const RowRange range = batch.add_sequence(std::vector<TokenId>(kRows / 8), 0, std::array{0});
    Sampling sampling = settings;
    sampling.choice = choice;
    sampling.seed = static_cast<uint64_t>(step / 2) << 32 | step % 2;
    for (int i = 0; i < range.count; ++i) batch.add_output(range.first + i, sampling);
  }
  return batch;
}

TEST_P(Draws, FollowTheExactProbabilities) {
  Program program(DType::f16);
  const ValueId input = program.input(kVocabulary);
  const ValueId logits = record(program, SelectRows{input});
  const ValueId candidates = program.pin(record(program, GumbelMaxSample{{logits}}));
  const ValueId tokens = program.pin(record(program, RejectionSample{logits, candidates}));
  const auto plan = must(Plan::load(must(bind_program(program, target(), limits_for(std::array{draw_batch({}, 0)})))));
  std::vector<float> numbers(kRows * kVocabulary, -INFINITY);
  for (int r = 0; r < kRows; ++r) {
    for (size_t i = 0; i < kTokens.size(); ++i) numbers[r * kVocabulary + kTokens[i]] = 3 + std::log(kProbabilities[i]);
  }
  must(plan->poison());
  must(plan->write(input, numbers));

  for (const Experiment& experiment : kExperiments) {
    std::vector<float> unfiltered;
    std::vector<float> filtered;
    for (int step = 0; step < (simulated() ? 4 : 160); ++step) {
      must(plan->run(draw_batch(experiment.sampling, step)));
      std::ranges::copy(must(plan->read(candidates, kRows)), std::back_inserter(unfiltered));
      std::ranges::copy(must(plan->read(tokens, kRows)), std::back_inserter(filtered));
    }
    expect_fit(experiment, unfiltered, GumbelMaxSample::kName, kTokens.size());
    expect_fit(experiment, filtered, RejectionSample::kName, experiment.kept);
  }
}

TEST_P(Draws, LogitsThatAreNotNumbersShowInTheLogprob) {
  Program program(DType::f16);
  const ValueId input = program.input(kVocabulary);
  record_sampler(program, record(program, SelectRows{input}));
  Random random(1);
  Batch batch = plain_batch(random, 1);
  batch.add_output(0, {.top_k = 3, .top_p = 0.5F, .temperature = 1});
  const auto plan = must(Plan::load(must(bind_program(program, target(), limits_for({&batch, 1})))));
  for (const float bad : {NAN, INFINITY}) {
    for (const int count : {1, kVocabulary}) {
      std::vector<float> numbers = random.numbers(kVocabulary);
      std::fill_n(numbers.rbegin(), count, bad);
      must(plan->write(input, numbers));
      EXPECT_TRUE(std::isnan(must(plan->run(batch)).at(0).logprob)) << count << " of " << bad;
    }
  }
  must(plan->write(input, random.numbers(kVocabulary)));
  EXPECT_LT(must(plan->run(batch)).at(0).logprob, 0) << "the plan must outlive them";
}

TEST_P(Draws, AlternativesAreTheLikeliestTokensWhateverIsDrawn) {
  Program program(DType::f16);
  const ValueId input = program.input(kVocabulary);
  record_sampler(program, record(program, SelectRows{input}));
  Random random(2);
  Batch batch = plain_batch(random, 2);
  batch.add_output(0, {});
  batch.add_output(1, {.temperature = 5}, std::array{Adjustment{.token = 7, .bias = -INFINITY}});
  batch.alternatives.back() = 3;
  const auto plan = must(Plan::load(must(bind_program(program, target(), limits_for({&batch, 1})))));
  std::vector<float> logits(size_t{2} * kVocabulary);
  logits[kVocabulary + 7] = 2;
  logits[kVocabulary + 4] = 1;
  must(plan->write(input, logits));
  const std::vector<Choice> choices = must(plan->run(batch));
  EXPECT_TRUE(choices[0].alternatives.empty());
  const double normaliser = std::log(std::exp(2.0) + std::exp(1.0) + kVocabulary - 2);
  ASSERT_EQ(choices[1].alternatives.size(), 3);
  for (int place = 0; place < 3; ++place) {
    EXPECT_EQ(choices[1].alternatives[place].token, (std::array{7, 4, 0}[place]));
    EXPECT_NEAR(choices[1].alternatives[place].logprob, 2 - place - normaliser, 1e-5);
  }
}

}  // namespace
}  // namespace lanefold
