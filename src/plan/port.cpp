#include "plan/port.h"

#include <algorithm>
#include <cctype>

namespace lanefold {

Disabled::Disabled(std::string_view list) {
  names_.emplace_back();
  for (const unsigned char letter : list) {
    if (letter == ',') {
      names_.emplace_back();
    } else if (std::isspace(letter) == 0) {
      names_.back() += static_cast<char>(std::tolower(letter));
    }
  }
  std::erase(names_, "");
}

bool Disabled::has(std::string_view name) const { return std::ranges::find(names_, name) != names_.end(); }

bool Disabled::has(const Port& port) const {
  return has(port.op) || has(port.name) || std::ranges::any_of(port.contains, [&](auto name) { return has(name); });
}

}  // namespace lanefold
