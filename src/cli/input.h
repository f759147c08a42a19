#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold {

/// A UTF-8 file as it is, less any byte-order mark. "-" is standard input.
Result<std::string> read_input(const std::string& path);

/// For a prompt before it is tokenised, which may give even an empty one a BOS.
Status refuse_empty(std::string_view prompt);

/// A text given with -p or -f.
class TextFlags {
 public:
  void declare(CommandLine& line);
  /// Call it after parsing. It is a misuse to give both flags, or neither.
  Status check(CommandLine& line) const;
  Result<std::string> read() const { return prompt_ ? *prompt_ : read_input(*file_); }
  /// The ids of what read() gave, as a raw prompt. An error names the file.
  Result<std::vector<TokenId>> encode(const Tokenizer& tokenizer, std::string_view text) const;

 private:
  std::optional<std::string> prompt_;
  std::optional<std::string> file_;
};

}  // namespace lanefold
