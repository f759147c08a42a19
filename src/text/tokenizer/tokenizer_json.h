#pragma once

#include <string_view>

#include "text/tokenizer/description.h"

namespace lanefold {

constexpr size_t kMaxTokenizerJsonBytes = size_t{256} << 20;

/// What the text of a tokenizer.json says by itself.
Result<TokenizerDescription> parse_tokenizer_json(std::string_view text);

}  // namespace lanefold
