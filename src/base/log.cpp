#include "base/log.h"

#include <cstdio>

#include "base/result.h"

namespace lanefold {
namespace {

void write_line(std::string_view label, std::string_view message) {
  std::fputs(formatted("{}: {}\n", label, printable(message)).c_str(), stderr);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      shown += formatted("\\x{:02x}", byte);
    } else {
      shown += letter;
    }
  }
  return shown;
}

void log_note(std::string_view message) { write_line("note", message); }
void log_warning(std::string_view message) { write_line("warning", message); }
void log_error(std::string_view message) { write_line("error", message); }

}  // namespace lanefold
