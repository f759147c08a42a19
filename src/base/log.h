#pragma once

#include <string>
#include <string_view>

namespace lanefold {

/// `text` with its control characters spelt out, so that a name from a file cannot forge a line or drive a terminal.
std::string printable(std::string_view text);

/// Each writes one line to stderr.
void log_note(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace lanefold
