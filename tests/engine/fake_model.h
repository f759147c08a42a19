#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "engine/runner.h"

namespace lanefold {

constexpr int kFakeVocabulary = 13;

/// A choice that depends on every token of the text, on the seed and on each adjustment, in whatever order those come.
inline Choice fake_choice(std::span<const TokenId> text, uint64_t seed, std::span<const Adjustment> adjustments,
                          TokenId scored) {
  uint64_t hash = seed;
  const auto mix = [](uint64_t state, uint64_t word) {
    return ((state ^ state >> 29) + word + 1) * 0x9e3779b97f4a7c15;
  };
  for (const TokenId token : text) hash = mix(hash, token);
  for (const Adjustment& change : adjustments) {
    hash += mix(mix(mix(1, change.token), std::bit_cast<uint32_t>(change.repetition)),
                std::bit_cast<uint32_t>(change.penalty));
  }
  const auto token = static_cast<TokenId>((hash >> 32) % kFakeVocabulary);
  return {token, -static_cast<float>(mix(hash, scored >= 0 ? scored : token) >> 48)};
}

/// Keeps each token in its KV slot and reads texts back through the page tables, so a wrong page changes its choices.
class FakeModel {
 public:
  explicit FakeModel(const Limits& limits) : limits_(limits), slots_(limits.pages * kPageTokens, -1) {}

  std::vector<Choice> run(const Batch& batch) {
    expect_within_limits(batch);
    batches.push_back(batch);
    for (const Row& row : batch.rows) slots_.at(row.slot) = row.token;
    std::vector<Choice> choices;
    for (const Output& output : batch.outputs) {
      const Row& row = batch.rows.at(output.row);
      std::vector<TokenId> text(row.position + 1);
      for (int position = 0; position <= row.position; ++position)
        text[position] = slots_.at(batch.view().slot_of(row, position));
      const auto adjustments = std::span(batch.adjustments).subspan(output.first_adjustment, output.adjustment_count);
      choices.push_back(fake_choice(text, output.sampling.seed, adjustments, output.scored));
    }
    return choices;
  }

  std::vector<Batch> batches;

 private:
  void expect_within_limits(const Batch& batch) const {
    EXPECT_LE(std::ssize(batch.rows), limits_.rows);
    EXPECT_LE(std::ssize(batch.sequences), limits_.sequences);
    EXPECT_LE(std::ssize(batch.outputs), limits_.outputs);
    EXPECT_LE(std::ssize(batch.adjustments), limits_.adjustments);
    EXPECT_LE(batch.context(), limits_.context);
    std::set<int> written;
    for (const Row& row : batch.rows) EXPECT_TRUE(written.insert(row.slot).second) << "slot " << row.slot;
  }

  Limits limits_;
  std::vector<TokenId> slots_;
};

/// What a request must give, worked out with no batches and no pages.
inline std::vector<Event> expected_events(const Request& request, RequestId id, int context) {
  std::vector<Event> events;
  std::vector<TokenId> text = request.prompt;
  for (size_t i = text.size() - request.scored_tokens; i < text.size(); ++i) {
    events.push_back({id, text[i], fake_choice(std::span(text).first(i), 0, {}, text[i]).logprob});
  }
  for (int drawn = 0; drawn < request.max_tokens; ++drawn) {
    if (std::ssize(text) > context) {
      events.back().finish = Finish::context_full;
      return events;
    }
    const Penalties& penalties = request.penalties;
    std::map<TokenId, int> recent;
    for (const TokenId token : std::span(text).last(std::min<size_t>(penalties.reach(), text.size()))) ++recent[token];
    std::vector<Adjustment> adjustments;
    adjustments.reserve(recent.size());
    for (const auto& [token, count] : recent) {
      adjustments.push_back({token, 0, penalties.repetition, penalties.presence + penalties.frequency * count});
    }
    const Choice choice = fake_choice(text, request.sampling.seed, adjustments, -1);
    text.push_back(choice.token);
    events.push_back({id, choice.token, choice.logprob});
    if (std::ranges::count(request.stop_tokens, choice.token) > 0) {
      events.back().finish = Finish::stop_token;
      return events;
    }
  }
  events.back().finish = Finish::max_tokens;
  return events;
}

}  // namespace lanefold
