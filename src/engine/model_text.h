#pragma once

// A model's tokenizer and chat template, from the files in its folder or from its GGUF.

#include <filesystem>

#include "checkpoint/gguf/file.h"
#include "text/template/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold {

Result<Tokenizer> load_tokenizer(const std::filesystem::path& model);
Result<Tokenizer> tokenizer_of(const Gguf& gguf);

/// Gives nothing if the model has none.
Result<std::optional<ChatTemplate>> load_chat_template(const std::filesystem::path& model, const Tokenizer& tokenizer);

}  // namespace lanefold
