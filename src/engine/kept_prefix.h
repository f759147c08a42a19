#pragma once

#include <span>
#include <vector>

#include "engine/page_pool.h"
#include "ops/batch_view.h"

namespace lanefold {

/// The keys and values of the last request that asked to keep them. With it a chat reads only each turn's new text.
class KeptPrefix {
 public:
  /// Replaces what was kept. `pages` hold the keys and values of `tokens`, and gain a reference.
  void keep(std::span<const TokenId> tokens, std::span<const int> pages, PagePool& pool);
  void clear(PagePool& pool) { keep({}, {}, pool); }

  /// The pages that hold the start of a text, each with a reference for the caller.
  struct Loan {
    int tokens = 0;
    std::vector<int> pages;
  };
  /// Only full pages are shared. The borrower will write to a part-filled one, so that is given away or left out.
  Loan lend(std::span<const TokenId> tokens, PagePool& pool);

 private:
  std::vector<TokenId> tokens_;
  std::vector<int> pages_;
};

}  // namespace lanefold
