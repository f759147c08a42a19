#include "base/numbers.h"

#include <cmath>
#include <cstring>

namespace lanefold {
namespace {

template <class Stored, class Convert>
void widen_each(const std::byte* from, std::span<float> to, Convert convert) {
  for (size_t i = 0; i < to.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, from + i * sizeof stored, sizeof stored);
    to[i] = convert(stored);
  }
}

template <class Convert>
void narrow_each(std::span<const float> from, std::byte* to, Convert convert) {
  for (size_t i = 0; i < from.size(); ++i) {
    const auto stored = convert(from[i]);
    std::memcpy(to + i * sizeof stored, &stored, sizeof stored);
  }
}

/// Drops the low `count` bits, rounding to nearest with ties to even.
uint32_t round_off(uint32_t bits, int count) { return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

}  // namespace

std::string_view name_of(DType type) {
  switch (type) {
    case DType::f32: return "f32";
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::i32: return "i32";
  }
  __builtin_unreachable();
}

uint16_t to_bf16(float number) {
  return std::isnan(number) ? 0x7fff : static_cast<uint16_t>(round_off(std::bit_cast<uint32_t>(number), 16));
}

uint16_t to_f16(float number) {
  if (std::isnan(number)) return 0x7fff;
  const uint32_t sign = std::signbit(number) ? 0x8000 : 0;
  const float magnitude = std::fabs(number);
  if (magnitude >= 65520) return static_cast<uint16_t>(sign | 0x7c00);
  // Floats near 0.5 are 2^-24 apart, as f16's subnormals are, so adding 0.5 rounds to one of those.
  if (magnitude < 0x1p-14F) return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff));
  return static_cast<uint16_t>(sign | round_off(std::bit_cast<uint32_t>(magnitude) - (112U << 23), 13));
}

float round_to(DType type, float number) {
  std::byte stored[sizeof number];
  narrow({&number, 1}, type, stored);
  widen(type, stored, {&number, 1});
  return number;
}

void widen(DType type, const std::byte* from, std::span<float> to) {
  switch (type) {
    case DType::f32: return widen_each<float>(from, to, [](float number) { return number; });
    case DType::f16: return widen_each<uint16_t>(from, to, [](uint16_t bits) { return from_f16(bits); });
    case DType::bf16: return widen_each<uint16_t>(from, to, [](uint16_t bits) { return from_bf16(bits); });
    case DType::i32: return widen_each<int32_t>(from, to, [](int32_t number) { return static_cast<float>(number); });
  }
}

void narrow(std::span<const float> from, DType type, std::byte* to) {
  switch (type) {
    case DType::f32: return narrow_each(from, to, [](float number) { return number; });
    case DType::f16: return narrow_each(from, to, [](float number) { return to_f16(number); });
    case DType::bf16: return narrow_each(from, to, [](float number) { return to_bf16(number); });
    case DType::i32: return narrow_each(from, to, [](float number) { return static_cast<int32_t>(number); });
  }
}

}  // namespace lanefold
