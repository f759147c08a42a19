#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/portable.h"
#include "base/result.h"

namespace lanefold {

/// The product of the factors, unless it overflows.
std::optional<uint64_t> checked_product(std::span<const uint64_t> factors);

/// "4,976,698,672"
std::string with_commas(uint64_t number);

/// "4.63 GiB"
std::string in_binary_units(uint64_t bytes);

/// Reads `8G`, `8GB`, `8GiB`, `8.5g` or a number of bytes. Every unit is a power of 1,024.
Result<uint64_t> parse_size(std::string_view text);

}  // namespace lanefold
