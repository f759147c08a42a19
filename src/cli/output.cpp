#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/log.h"

namespace lanefold {
namespace {

/// `text` is whole UTF-8 characters. Terminals also obey U+0080 to U+009F, whose first byte is C2. Those and DEL are
/// all that JSON leaves unescaped, so they are spelt in a way that keeps it valid.
std::string without_controls(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\xc2' && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xa0) {
      shown += formatted("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (text[i] == '\x7f') {
      shown += "\\u007f";
    } else {
      shown += text[i] == '\n' || text[i] == '\t' ? std::string(1, text[i]) : printable(text.substr(i, 1));
    }
  }
  return shown;
}

}  // namespace

Status print(std::string_view text) {
  if (text.empty()) return {};
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return {};
  return fail(ErrorKind::system, "cannot write to standard output: {}", std::generic_category().message(errno));
}

Status print_json(const Json& value) {
  return print_model_text(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

Status print_table(const Table& table) {
  std::vector<size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const auto& row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += formatted("{:<{}}  ", printable(row[i]), widths[i]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return print(text);
}

Status print_model_text(std::string_view text) {
  static const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  return to_terminal ? print(without_controls(text)) : print(text);
}

std::string counted(size_t number, std::string_view noun) {
  return formatted("{} {}{}", number, noun, number == 1 ? "" : "s");
}

void log_status(std::string_view message) {
  const char* no_color = std::getenv("NO_COLOR");
  const bool dim = isatty(STDERR_FILENO) != 0 && (no_color == nullptr || *no_color == '\0');
  std::fputs(formatted("{}{}{}\n", dim ? "\x1b[2m" : "", printable(message), dim ? "\x1b[0m" : "").c_str(), stderr);
}

}  // namespace lanefold
