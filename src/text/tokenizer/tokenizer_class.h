#pragma once

#include <string_view>

#include "base/json.h"
#include "text/tokenizer/description.h"

namespace lanefold {

/// transformers does not always run the pipeline in tokenizer.json. Most of its tokenizer classes take only the
/// vocabulary, the merges and the post-processor from there, and build the rest themselves.
struct TokenizerClass {
  std::string_view name;
  /// Null for the class that runs the file's own pipeline.
  Status (*rebuild)(const Json& tokenizer_config, TokenizerDescription& description) = nullptr;
  bool spells_bytes = false;
  /// JSON: the special tokens that hold where tokenizer_config.json does not name them.
  std::string_view default_tokens = "{}";
  /// Clears lstrip and the other flags of every special token that the configuration names.
  bool resets_named_tokens = false;
};

/// The class that AutoTokenizer picks, given config.json and tokenizer_config.json.
Result<TokenizerClass> choose_tokenizer_class(const Json& model_config, const Json& tokenizer_config,
                                              const TokenizerDescription& description);

/// Some Mistral files hold a wrong pattern, which `fix_mistral_regex` asks to have replaced.
Status fix_mistral_pattern(const Json& model_config, const Json& tokenizer_config, TokenizerDescription& description);

}  // namespace lanefold
