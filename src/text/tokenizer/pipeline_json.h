#pragma once

#include <string_view>

#include "text/tokenizer/description.h"

namespace lanefold {

/// Reads all of tokenizer.json but the vocabulary and the merges, which `json` need not hold.
Status read_pipeline(std::string_view json, TokenizerDescription& description);

}  // namespace lanefold
