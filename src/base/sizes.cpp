#include "base/sizes.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace lanefold {

std::optional<uint64_t> checked_product(std::span<const uint64_t> factors) {
  uint64_t product = 1;
  for (const uint64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) return std::nullopt;
  }
  return product;
}

std::string with_commas(uint64_t number) {
  return number < 1000 ? formatted("{}", number) : formatted("{},{:03}", with_commas(number / 1000), number % 1000);
}

std::string in_binary_units(uint64_t bytes) {
  if (bytes < 1024) return formatted("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return formatted("{:.2f} {}", amount, kUnits[unit]);
}

Result<uint64_t> parse_size(std::string_view text) {
  const char* end = text.data() + text.size();
  double amount = 0;
  const auto [rest, status] = std::from_chars(text.data(), end, amount, std::chars_format::fixed);
  std::string unit(std::find_if(rest, end, [](char letter) { return letter != ' '; }), end);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });

  constexpr std::string_view kPrefixes = "kmgt";
  const size_t prefix = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
  if (prefix != std::string_view::npos) {
    amount = std::ldexp(amount, 10 * static_cast<int>(prefix + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if (status != std::errc() || !(unit.empty() || unit == "b") || !(amount >= 1 && amount < 0x1p63)) {
    return fail(ErrorKind::bad_input, "'{}' is not a size; write one like 8G, 512MiB or a number of bytes", text);
  }
  return static_cast<uint64_t>(amount);
}

}  // namespace lanefold
