#pragma once

#include <cctype>
#include <string>
#include <string_view>
#include <vector>

namespace lanefold {

/// The words of a list, in lower case. Semicolons, commas and white space part them.
inline std::vector<std::string> words_of(std::string_view list) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : list) {
    if (letter == ';' || letter == ',' || std::isspace(letter) != 0) {
      words.emplace_back();
    } else {
      words.back() += static_cast<char>(std::tolower(letter));
    }
  }
  std::erase(words, "");
  return words;
}

}  // namespace lanefold
