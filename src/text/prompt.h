#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace lanefold {

/// Bytes [begin, end) of a text.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

/// What a chat template hands to the tokenizer.
struct Prompt {
  std::string text;
  /// The parts that came from messages or tools, in order and disjoint. No special token may overlap one.
  std::vector<ByteRange> literal;
};

}  // namespace lanefold
