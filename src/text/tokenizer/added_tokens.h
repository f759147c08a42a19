#pragma once

#include <bitset>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/marked_text.h"

namespace lanefold {

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  struct Entry {
    AddedToken token;  // its content as it appears in the text searched
    TokenId id = kNoToken;
  };

  /// Ordinary text, which may be empty, and the token after it. The last section has no token.
  struct Section {
    ByteRange text;
    TokenId id = kNoToken;
  };

  explicit AddedTokenFinder(std::vector<Entry> entries = {});

  std::vector<Section> cut(const MarkedText& text) const;

 private:
  const Entry* longest_at(const MarkedText& text, size_t start) const;

  std::vector<Entry> entries_;  // sorted by content, so that those with a common prefix are neighbours
  std::bitset<256> first_bytes_;
};

}  // namespace lanefold
