#include "engine/kept_prefix.h"

#include <algorithm>

namespace lanefold {

void KeptPrefix::keep(std::span<const TokenId> tokens, std::span<const int> pages, PagePool& pool) {
  const std::span<const int> used = pages.first(divide_up<size_t>(tokens.size(), kPageTokens));
  pool.share(used);
  pool.release(pages_);
  tokens_ = std::vector(tokens.begin(), tokens.end());
  pages_ = std::vector(used.begin(), used.end());
}

KeptPrefix::Loan KeptPrefix::lend(std::span<const TokenId> tokens, PagePool& pool) {
  const auto common = static_cast<int>(std::ranges::mismatch(tokens, tokens_).in1 - tokens.begin());
  const int full = common - common % kPageTokens;
  const bool gives_away = common > full && !pool.is_shared(pages_[full / kPageTokens]);

  Loan loan{.tokens = gives_away ? common : full};
  loan.pages.assign(pages_.begin(), pages_.begin() + divide_up(loan.tokens, kPageTokens));
  pool.share(loan.pages);
  if (gives_away) keep(tokens.first(full), loan.pages, pool);
  return loan;
}

}  // namespace lanefold
