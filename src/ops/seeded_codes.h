#pragma once

#include <cmath>

#include "checkpoint/format.h"
#include "ops/noise.h"

namespace lanefold {

/// A quantised matrix of random numbers, which the host and a GPU make alike. Its members are named as UnpackedRow's.
/// Every scale is a 6-bit integer times a power of two, so any scale type holds it.
class SeededCodes {
 public:
  /// The weights' standard deviation comes within a factor of two of `deviation`.
  SeededCodes(const Scheme& scheme, uint32_t seed, float deviation) : scheme_(scheme), seed_(seed) {
    float squares = 0;
    const float middle = scheme.offsets ? static_cast<float>(1 << scheme.bits) / 2 : 0;
    for (uint32_t bits = 0; bits < 256; ++bits) squares += std::pow(level_of(scheme, code_from(bits)) - middle, 2.0F);
    const float unit = std::exp2(std::round(std::log2(deviation / std::sqrt(squares / 256))));
    unit_ = scheme.group > 0 ? unit / 64 : unit;
  }

  LANEFOLD_PORTABLE uint8_t code(int row, int column) const { return code_from(noise(0, row, column)); }

  LANEFOLD_PORTABLE float scale(int row, int group) const {
    return multiple(1, row, group) * (scheme_.nested ? 1 : block_scale(row, group));
  }
  LANEFOLD_PORTABLE float offset(int row, int group) const {
    return multiple(2, row, group) * (scheme_.nested ? 1 : block_offset(row, group));
  }

  /// Either sign is as likely, which keeps the mean at 0.
  LANEFOLD_PORTABLE float block_scale(int row, int block) const { return noise(3, row, block) < 128 ? unit_ : -unit_; }
  LANEFOLD_PORTABLE float block_offset(int row, int block) const {
    return block_scale(row, block) * static_cast<float>(-(1 << scheme_.bits)) / 2;
  }

  LANEFOLD_PORTABLE float row_scale(int row) const {
    return scheme_.row_scales ? multiple(4, row, 0) / 64 * (scheme_.group > 0 ? 1 : unit_) : 1;
  }

 private:
  /// One byte.
  LANEFOLD_PORTABLE uint32_t noise(uint32_t purpose, int row, int place) const {
    return seeded_bits(seeded_bits(seed_ + purpose * 0x3c6ef372, row), place) >> 24;
  }
  LANEFOLD_PORTABLE float multiple(uint32_t purpose, int row, int place) const {
    return static_cast<float>(32 + noise(purpose, row, place) % 32);
  }

  LANEFOLD_PORTABLE uint8_t code_from(uint32_t byte) const {
    if (scheme_.levels == Levels::e4m3) return (byte & 0x7f) == 0x7f ? 0 : byte;
    return scheme_.bits == 2 && scheme_.zero == 1 ? byte % 3 : byte >> (8 - scheme_.bits);  // ternary has no code 3
  }

  Scheme scheme_;
  uint32_t seed_;
  float unit_;
};

}  // namespace lanefold
