#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/portable.h"

namespace lanefold {

using TokenId = int32_t;

enum class DType : uint8_t { f32, f16, bf16, i32 };

LANEFOLD_PORTABLE constexpr size_t size_of(DType type) { return type == DType::f16 || type == DType::bf16 ? 2 : 4; }
std::string_view name_of(DType type);

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t magnitude = uint32_t{bits & 0x7fffU} << 13;
  if (magnitude >= 0x0f800000) return std::bit_cast<float>(sign | 0x7f800000 | magnitude);  // infinity or NaN
  // The multiplication moves the exponent from f16's bias to f32's, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F));
}

/// Both round to nearest, ties to even.
uint16_t to_bf16(float number);
uint16_t to_f16(float number);

/// The nearest number that `type` holds.
float round_to(DType type, float number);

/// Reads `to.size()` numbers of `type`, at any alignment.
void widen(DType type, const std::byte* from, std::span<float> to);

/// Writes `from.size()` numbers as `type`, at any alignment.
void narrow(std::span<const float> from, DType type, std::byte* to);

}  // namespace lanefold
