#pragma once

// Results, which go to stdout. Everything else goes to stderr through base/log.h.

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace lanefold {

/// Writes at once. It fails if the reader has gone or the disk is full.
Status print(std::string_view text);

/// One line.
Status print_json(const Json& value);

/// Rows of cells, in columns as wide as their widest cell.
using Table = std::vector<std::vector<std::string>>;
Status print_table(const Table& table);

/// Prints what a model wrote. On a terminal, control characters other than line ends and tabs are spelt out.
Status print_model_text(std::string_view text);

/// Writes a line about the run to stderr, dimmed on a terminal unless NO_COLOR is set.
void log_status(std::string_view message);

/// "1 token", "2 tokens"
std::string counted(size_t number, std::string_view noun);

template <class Words>
std::string joined(const Words& words, std::string_view separator) {
  std::string text;
  for (const auto& word : words) text += formatted("{}{}", text.empty() ? "" : separator, word);
  return text;
}

}  // namespace lanefold
