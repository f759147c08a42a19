#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/state_pool.h"

namespace lanefold {

struct Pools {
  PagePool pages;
  StatePool states;
};

/// What the model remembers of the last request that asked to keep it. With it a chat reads only each turn's new text.
class KeptPrefix {
 public:
  /// Replaces what was kept. `pages` hold the keys and values of `tokens`, and gain a reference. `states` are taken
  /// over, and each is that of a start of `tokens`.
  void keep(std::span<const TokenId> tokens, std::span<const int> pages, std::vector<TextState> states, Pools& pools);
  void clear(Pools& pools) { keep({}, {}, {}, pools); }

  /// What holds the start of a text. Each page has a reference for the caller.
  struct Loan {
    int tokens = 0;
    std::vector<int> pages;
    std::optional<TextState> state;
  };
  Loan lend(std::span<const TokenId> tokens, Pools& pools);

 private:
  /// Only full pages are shared. The borrower will write to a part-filled one, so that is given away or left out.
  Loan lend_pages(std::span<const TokenId> common, Pools& pools);
  /// The longest state within the common tokens is given away, and the rest is dropped.
  Loan lend_state(int common, Pools& pools);
  Loan loan_of(int tokens, Pools& pools) const;

  std::vector<TokenId> tokens_;
  std::vector<int> pages_;
  std::vector<TextState> states_;  // longest first
};

}  // namespace lanefold
