#include "engine/kept_prefix.h"

#include <algorithm>

namespace lanefold {

void KeptPrefix::keep(std::span<const TokenId> tokens, std::span<const int> pages, std::vector<TextState> states,
                      Pools& pools) {
  const std::span<const int> used = pages.first(divide_up<size_t>(tokens.size(), kPageTokens));
  pools.pages.share(used);
  pools.pages.release(pages_);
  for (const TextState& state : states_) pools.states.release(state);
  tokens_ = std::vector(tokens.begin(), tokens.end());
  pages_ = std::vector(used.begin(), used.end());
  states_ = std::move(states);
  std::ranges::sort(states_, std::greater(), &TextState::tokens);
}

KeptPrefix::Loan KeptPrefix::lend(std::span<const TokenId> tokens, Pools& pools) {
  const auto common = static_cast<int>(std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin());
  return pools.states.needed() ? lend_state(common, pools) : lend_pages(tokens.first(common), pools);
}

KeptPrefix::Loan KeptPrefix::loan_of(int tokens, Pools& pools) const {
  Loan loan{tokens, {pages_.begin(), pages_.begin() + divide_up(tokens, kPageTokens)}};
  pools.pages.share(loan.pages);
  return loan;
}

KeptPrefix::Loan KeptPrefix::lend_pages(std::span<const TokenId> common, Pools& pools) {
  const auto size = static_cast<int>(common.size());
  const int full = size - size % kPageTokens;
  const bool gives_away = size > full && !pools.pages.is_shared(pages_[full / kPageTokens]);
  Loan loan = loan_of(gives_away ? size : full, pools);
  if (gives_away) keep(common.first(full), loan.pages, {}, pools);
  return loan;
}

KeptPrefix::Loan KeptPrefix::lend_state(int common, Pools& pools) {
  const auto found = std::ranges::find_if(states_, [&](const TextState& state) { return state.tokens <= common; });
  if (found == states_.end()) return {};
  Loan loan = loan_of(found->tokens, pools);
  loan.state = std::move(*found);
  states_.erase(found);
  clear(pools);
  return loan;
}

}  // namespace lanefold
