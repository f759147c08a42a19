#pragma once

// A model's tokenizer and chat template, from the files in its folder or from its GGUF.

#include <filesystem>

#include "checkpoint/generation_config.h"
#include "checkpoint/gguf/file.h"
#include "text/template/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold {

/// A GGUF that is made for timing has none.
Result<bool> has_vocabulary(const std::filesystem::path& model);
Result<Tokenizer> load_tokenizer(const std::filesystem::path& model);
Result<Tokenizer> tokenizer_of(const Gguf& gguf);

/// Gives nothing if the model has none.
Result<std::optional<ChatTemplate>> load_chat_template(const std::filesystem::path& model, const Tokenizer& tokenizer);
ChatTemplate::SpecialTokens tokens_for_template(const Tokenizer& tokenizer);

/// Refuses a drafter whose tokens are not the target's. A model with no vocabulary, or no path, is not checked.
Status check_same_vocabulary(const std::optional<std::filesystem::path>& target,
                             const std::optional<std::filesystem::path>& drafter);

/// Some chat models name the token that ends a turn only in their tokenizer's settings.
void add_end_of_turn(const Tokenizer& tokenizer, GenerationConfig& config);

}  // namespace lanefold
