#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lanefold::jinja {

struct Token {
  enum class Kind : uint8_t {
    data,  // text outside any tag
    output_begin,
    output_end,
    block_begin,
    block_end,
    name,
    symbol,
    string,  // with its escapes decoded
    integer,
    real,
    end,
  };

  Kind kind;
  int line;
  std::string text;
};

/// Applies Jinja's white space rules with `trim_blocks` and `lstrip_blocks` on, as transformers has them. The last
/// token is `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace lanefold::jinja
