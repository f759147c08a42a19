#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace lanefold {

/// Reads messages from the terminal, with line editing and a history that is kept in memory only.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// One line, or all the lines between two """. Ctrl-C drops what is typed, and gives an empty message.
  /// Gives nothing at the end of the input. SIGINT must have a handler.
  std::optional<std::string> read_message();

 private:
  std::optional<std::string> read_line(const char* prompt);

  ::editline* editor_;
  struct ::history* history_;
  bool interrupted_ = false;
};

}  // namespace lanefold
