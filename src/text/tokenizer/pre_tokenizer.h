#pragma once

#include <functional>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/regex.h"

namespace lanefold {

/// Cuts text into the words that merges never cross, spelt as the vocabulary spells them.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view word)>;

  static Result<PreTokenizer> build(const std::vector<PreTokenizerStep>& steps);

  /// `starts_text` is false for a piece that follows an added token.
  Status cut(std::string_view piece, bool starts_text, const WordSink& sink) const {
    return run_from(0, piece, starts_text, sink);
  }

 private:
  struct CompiledSplit {
    Regex regex;
    SplitBehavior behavior;
    bool invert;
  };

  Status run_from(size_t step, std::string_view piece, bool starts_text, const WordSink& sink) const;

  std::vector<std::variant<CompiledSplit, MarkSpaces, SpellBytes>> steps_;
};

}  // namespace lanefold
