#include "engine/speculation/lookup_drafter.h"

namespace lanefold {
namespace {

constexpr int kPair = 2;
constexpr int kHashBits = 14;
/// These bound the search, so that a step costs the same however long or repetitive the text is.
constexpr int kMostCandidates = 64;
constexpr int kLongestMatch = 32;

uint32_t hash_before(std::span<const TokenId> text, int place) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b1;
  return (text[place - 2] * kGoldenRatio + text[place - 1]) * kGoldenRatio >> (32 - kHashBits);
}

/// How many tokens before `place` equal those at the text's end.
int match_before(std::span<const TokenId> text, int place) {
  int length = 0;
  while (length < std::min(place, kLongestMatch) && text[place - 1 - length] == text[text.size() - 1 - length])
    ++length;
  return length;
}

}  // namespace

Status LookupDrafter::propose(std::span<Draft> drafts) {
  for (Draft& draft : drafts) {
    const auto size = static_cast<int>(draft.text.size());
    if (size <= kPair) continue;
    auto& [latest, earlier] = indexes_[indexes_.number_of(draft.request)];
    latest.resize(size_t{1} << kHashBits);
    for (auto place = static_cast<int>(earlier.size()); place < size; ++place) {
      earlier.push_back(place < kPair ? 0 : std::exchange(latest[hash_before(draft.text, place)], place));
    }

    int best = 0;
    int longest = 0;
    int place = latest[hash_before(draft.text, size)];
    for (int tried = 0; place > 0 && tried < kMostCandidates; place = earlier[place], ++tried) {
      if (const int length = match_before(draft.text, place); length > longest) {
        best = place;
        longest = length;
      }
    }
    // A short match is often chance, so it earns few guesses. A passage that reaches the end repeats.
    for (int i = 0; i < std::min(draft.most, longest - 1); ++i) {
      draft.guesses.push_back(draft.text[best + i % (size - best)]);
    }
  }
  return {};
}

}  // namespace lanefold
