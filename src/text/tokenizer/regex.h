#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "text/prompt.h"
#include "text/tokenizer/description.h"

struct pcre2_real_code_8;

namespace lanefold {

/// A pattern compiled to machine code. Syntax that PCRE2 would read otherwise than Oniguruma is refused.
class Regex {
 public:
  static Result<Regex> compile(const Pattern& pattern);

  /// Every match in `text`, which is valid UTF-8. Fails if the pattern backtracks without end.
  Result<std::vector<ByteRange>> find_all(std::string_view text) const;

 private:
  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace lanefold
