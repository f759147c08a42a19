#pragma once

#include "engine/speculation/drafter.h"

namespace lanefold {

/// Finds the longest earlier passage that the text ends like, and guesses that it goes on as it did there.
class LookupDrafter final : public Drafter {
 public:
  explicit LookupDrafter(int sequences) : indexes_(sequences) {}

  Status propose(std::span<Draft> drafts) override;

 private:
  /// Chains the places of a text that follow the same two tokens, latest first. A chain ends with 0.
  struct Index {
    std::vector<int> latest;   // by the pair's hash
    std::vector<int> earlier;  // by place
  };

  Lanes<Index> indexes_;
};

}  // namespace lanefold
