#pragma once

#include <filesystem>

#include "text/tokenizer/description.h"

namespace lanefold {

/// tokenizer.json, as changed by the files beside it: tokenizer_config.json, config.json, and the older
/// special_tokens_map.json and added_tokens.json.
Result<TokenizerDescription> read_tokenizer_folder(const std::filesystem::path& folder);

}  // namespace lanefold
