#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/tokenizer.h"

namespace lanefold {

struct DecodeOptions {
  bool skip_special_tokens = false;
  /// The tokens follow earlier text, so the first keeps a leading space that the start of a text would lose.
  bool continues_prompt = false;
};

/// Decodes a token at a time. Every piece that it returns is valid UTF-8, and they join to Tokenizer::decode's text.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, DecodeOptions options = {});

  /// The text that this token completes, which may be none.
  std::string push(TokenId id);

  /// U+FFFD if the tokens ended inside a character.
  std::string finish();

 private:
  friend std::string bytes_of(const Tokenizer& tokenizer, TokenId id);

  std::string take_bytes(TokenId id);

  Tokenizer tokenizer_;
  bool skip_special_tokens_;
  bool at_start_;
  std::string pending_;  // the first bytes of an unfinished character
};

/// What a token stands for inside a text, which may be part of a character.
std::string bytes_of(const Tokenizer& tokenizer, TokenId id);

}  // namespace lanefold
