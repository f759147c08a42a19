#pragma once

// The quantised formats that lanefold reads.

#include <span>
#include <string_view>

#include "checkpoint/format.h"

namespace lanefold {

/// MLX's affine formats are listed with f16 scales, though a checkpoint's may be bf16 or f32.
std::span<const Format> known_formats();

/// In any letter case. Null if there is none.
const Format* find_format(std::string_view name);

/// MLX4 for groups of 64, which is MLX's default, and otherwise such as MLX4_G32.
std::string mlx_affine_name(int bits, int group);

/// A file's rows are a multiple of this many columns.
constexpr int column_unit(const Scheme& scheme) {
  return scheme.nested ? kBlockColumns : scheme.group > 0 ? scheme.group : 1;
}

/// Ternary with one scale for the whole matrix, as BitNet trains its linears.
constexpr bool is_bitnet(const Scheme& scheme) { return scheme.group == 0; }

/// Whether its codes take fewer bits in a file than a back end holds them in. TQ1_0 has five in a byte.
inline bool is_widened(const Format& format) {
  return format.scheme.held_bits() > format.scheme.bits || format.name == "TQ1_0";
}

bool equal_in_any_case(std::string_view a, std::string_view b);

}  // namespace lanefold
