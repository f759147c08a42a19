#pragma once

#include <variant>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/marked_text.h"
#include "text/tokenizer/regex.h"

namespace lanefold {

/// Rewrites text before it is cut into words. What replaces literal bytes is literal too.
class Normalizer {
 public:
  static Result<Normalizer> build(const std::vector<NormalizerStep>& steps);

  Result<MarkedText> apply(MarkedText text) const;

  struct CompiledReplace {
    Regex regex;
    std::string replacement;
  };

 private:
  std::vector<std::variant<UnicodeForm, Prepend, CompiledReplace>> steps_;
};

}  // namespace lanefold
