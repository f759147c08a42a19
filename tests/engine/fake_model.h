#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <ranges>
#include <set>
#include <vector>

#include "engine/runner.h"

namespace lanefold {

constexpr int kFakeVocabulary = 13;

constexpr TokenId kPoisonToken = kFakeVocabulary;  // a text that holds it has logits that are not numbers
constexpr uint32_t kAnyToken = ~0U;

/// A choice that depends on every token of the text, on the seed and on each adjustment, in whatever order those come.
inline Choice fake_choice(std::span<const TokenId> text, uint64_t seed, std::span<const Adjustment> adjustments,
                          TokenId scored, uint32_t mask = kAnyToken) {
  if (std::ranges::count(text, kPoisonToken) > 0) return {0, NAN};
  uint64_t hash = seed;
  const auto mix = [](uint64_t state, uint64_t word) {
    return ((state ^ state >> 29) + word + 1) * 0x9e3779b97f4a7c15;
  };
  for (const TokenId token : text) hash = mix(hash, token);
  for (const Adjustment& change : adjustments) {
    uint64_t part = mix(1, change.token);
    for (const float number : {change.bias, change.repetition, change.penalty})
      part = mix(part, std::bit_cast<uint32_t>(number));
    hash += part;
  }
  auto token = static_cast<TokenId>((hash >> 32) % kFakeVocabulary);
  while (mask != 0 && (mask >> token & 1) == 0) token = (token + 1) % kFakeVocabulary;
  return {token, -static_cast<float>(mix(hash, scored >= 0 ? scored : token) >> 48)};
}

/// Allows the tokens that leave another remainder by 3 than the count of those accepted, up to a `limit` of them.
class FakeGrammar : public Constraint {
 public:
  explicit FakeGrammar(int limit = kUnlimited) : limit_(limit) {}

  uint32_t mask_after(int count) const { return count < limit_ ? ~(0x49249249U << count % 3) : 0; }
  bool fill(std::span<uint32_t> mask) override {
    mask[0] = mask_after(accepted_);
    return true;
  }
  bool accept(TokenId token) override {
    if ((mask_after(accepted_) >> token & 1) == 0) return false;
    ++accepted_;
    return true;
  }
  void roll_back(int count) override { accepted_ -= count; }

 private:
  int limit_;
  int accepted_ = 0;
};

/// Keeps each token in its KV slot and reads texts back through the page tables, so a wrong page changes its choices.
/// Given slots or a window, it checks that they hold the same text.
class FakeModel {
 public:
  explicit FakeModel(const Limits& limits)
      : limits_(limits),
        slots_(limits.pages * kPageTokens, -1),
        window_slots_(limits.window_pages() * kPageTokens, -1),
        states_(limits.slots) {}

  std::vector<Choice> run(const Batch& batch) {
    expect_within_limits(batch);
    batches.push_back(batch);
    for (const Row& row : batch.rows) slots_.at(row.slot) = row.token;
    if (limits_.slots > 0) carry_states(batch);
    std::vector<Choice> choices;
    for (const Output& output : batch.outputs) {
      const std::vector<TokenId> text = text_up_to(batch, batch.rows.at(output.row));
      const auto adjustments = std::span(batch.adjustments).subspan(output.first_adjustment, output.adjustment_count);
      choices.push_back(fake_choice(text, output.sampling.seed, adjustments, output.scored,
                                    output.first_mask_word < 0 ? kAnyToken : batch.masks.at(output.first_mask_word)));
    }
    return choices;
  }

  std::vector<Batch> batches;

 private:
  std::vector<TokenId> text_up_to(const Batch& batch, const Row& row) const {
    std::vector<TokenId> text(row.position + 1);
    for (int position = 0; position <= row.position; ++position)
      text[position] = slots_.at(batch.view().slot_of(row, position));
    return text;
  }

  void carry_states(const Batch& batch) {
    for (const SlotCopy& copy : batch.slot_copies) states_.at(copy.to) = states_.at(copy.from);
    for (const Row& row : batch.rows) {
      if (limits_.window > 0) window_slots_.at(row.window_slot) = row.token;
    }
    for (const Row& row : batch.rows) {
      std::vector<TokenId>& state = states_.at(row.state_slot);
      if (row.position == 0) state.clear();
      state.push_back(row.token);
      ASSERT_EQ(state, text_up_to(batch, row));
      for (int position = std::max(row.position + 1 - limits_.window, 0); position <= row.position; ++position) {
        ASSERT_EQ(window_slots_.at(batch.view().slot_of(row.in(true), position)), state[position]);
      }
    }
  }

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
  std::vector<TokenId> window_slots_;
  std::vector<std::vector<TokenId>> states_;
};

inline std::vector<TokenId> text_of(int size, uint32_t seed = 0) {
  std::mt19937 random(seed);
  std::vector<TokenId> text(size);
  for (TokenId& token : text) token = static_cast<TokenId>(random() % kFakeVocabulary);
  return text;
}

inline std::vector<Adjustment> expected_adjustments(const Request& request, std::span<const TokenId> text) {
  const Penalties& penalties = request.penalties;
  std::map<TokenId, int> recent;
  for (const TokenId token : text.last(std::min<size_t>(penalties.reach(), text.size()))) ++recent[token];
  std::map<TokenId, Adjustment> changes;
  for (const auto& [token, count] : recent)
    changes[token] = {token, 0, penalties.repetition, penalties.presence + penalties.frequency * count};
  for (const auto& [token, bias] : request.biases)
    changes.try_emplace(token, Adjustment{token}).first->second.bias = bias;
  const auto values = std::views::values(changes);
  return {values.begin(), values.end()};
}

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
    const auto* grammar = dynamic_cast<const FakeGrammar*>(request.constraint.get());
    const uint32_t mask = grammar != nullptr ? grammar->mask_after(drawn) : kAnyToken;
    const Choice choice = fake_choice(text, request.sampling.seed, expected_adjustments(request, text), -1, mask);
    if (mask == 0) {
      events.push_back({.request = id, .finish = Finish::dead_end});
      return events;
    }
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
