#pragma once

// Random numbers that are a function of their place, so that every device and thread count gives the same ones.

#include <cstdint>

#include "base/portable.h"

namespace lanefold {

struct PhiloxWords {
  uint32_t word[4];
};

constexpr int kPhiloxRounds = 10;
constexpr uint32_t kPhiloxFactor0 = 0xd2511f53;
constexpr uint32_t kPhiloxFactor1 = 0xcd9e8d57;
constexpr uint32_t kPhiloxKeyStep0 = 0x9e3779b9;
constexpr uint32_t kPhiloxKeyStep1 = 0xbb67ae85;

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
LANEFOLD_PORTABLE inline PhiloxWords philox(PhiloxWords counter, uint64_t key) {
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactor0} * counter.word[0];
    const uint64_t second = uint64_t{kPhiloxFactor1} * counter.word[2];
    counter = {{static_cast<uint32_t>(second >> 32) ^ counter.word[1] ^ low_key, static_cast<uint32_t>(second),
                static_cast<uint32_t>(first >> 32) ^ counter.word[3] ^ high_key, static_cast<uint32_t>(first)}};
    low_key += kPhiloxKeyStep0;
    high_key += kPhiloxKeyStep1;
  }
  return counter;
}

/// An odd multiple of 2^-24, so never 0 or 1.
LANEFOLD_PORTABLE inline float open_unit_interval(uint32_t bits) {
  return static_cast<float>(bits >> 8 | 1) * 0x1p-24F;
}

LANEFOLD_PORTABLE inline uint32_t seeded_bits(uint32_t seed, uint32_t index) {
  uint32_t bits = (index + seed * 0x632be5ab) * 0x9e3779b1;
  bits = (bits ^ bits >> 15) * 0x85ebca6b;
  return (bits ^ bits >> 13) * 0xc2b2ae35;
}

/// Element `index` of a seeded weight: uniform, with mean 0 and standard deviation 1.
LANEFOLD_PORTABLE inline float seeded_number(uint32_t seed, uint32_t index) {
  return (open_unit_interval(seeded_bits(seed, index)) - 0.5F) * 3.4641016F;
}

}  // namespace lanefold
