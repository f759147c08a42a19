#pragma once

// What codecs share. The loops have fixed bounds and no aliases, so that the compiler vectorises them.

#include <algorithm>
#include <cstring>

#include "base/file.h"
#include "checkpoint/tensor.h"

namespace lanefold {

/// At any alignment.
template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline const uint8_t* as_numbers(std::span<const std::byte> bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

/// A bank of matrices as one that has the rows of each in turn.
inline Tensor as_matrix(Tensor bank) {
  for (std::vector<uint64_t>& shape = bank.shape; shape.size() > 2; shape.erase(shape.begin())) shape[1] *= shape[0];
  return bank;
}

inline std::span<const std::byte> stored_rows(const Tensor& matrix, size_t first, size_t count = 1) {
  const size_t row_bytes = matrix.bytes.size() / matrix.shape.front();
  return matrix.bytes.subspan(first * row_bytes, count * row_bytes);
}

inline void release_rows(const Tensor& matrix, size_t first, size_t count) {
  release_mapped_pages(stored_rows(matrix, first, count));
}

/// The first number of a tensor that has a plain type.
inline float scalar_of(const Tensor& tensor) {
  float number = 0;
  widen(*tensor.type, tensor.bytes.data(), {&number, 1});
  return number;
}

/// For exponents from -149 up. 128 gives infinity.
inline float power_of_two(int exponent) {
  return std::bit_cast<float>(exponent >= -126 ? (exponent + 127) << 23 : 1 << (exponent + 149));
}

/// From one little-endian stream of kBits a code. There is a multiple of 8 codes.
template <int kBits>
void unpack_bit_stream(const uint8_t* __restrict from, std::span<uint8_t> codes) {
  uint8_t* __restrict to = codes.data();
  if constexpr (kBits == 2 || kBits == 4 || kBits == 8) {
    constexpr size_t kFields = 8 / kBits;
    for (size_t i = 0; i < codes.size() / kFields; ++i) {
      for (size_t field = 0; field < kFields; ++field) {
        to[i * kFields + field] = from[i] >> (field * kBits) & ((1 << kBits) - 1);
      }
    }
  } else {
    // Eight codes at a time, parted into fours, twos and ones.
    const auto part = [](uint64_t word, int bits, int distance, uint64_t lanes) {
      const uint64_t low = ((uint64_t{1} << bits) - 1) * lanes;
      return (word & low) | (word >> bits & low) << distance;
    };
    for (size_t i = 0; i < codes.size() / 8; ++i) {
      uint64_t word = 0;
#pragma GCC unroll 8
      for (int byte = 0; byte < kBits; ++byte) word |= uint64_t{from[i * kBits + byte]} << (8 * byte);
      word = part(word, 4 * kBits, 32, 1);
      word = part(word, 2 * kBits, 16, 0x1'0000'0001);
      word = part(word, kBits, 8, 0x1'0001'0001'0001);
      std::memcpy(to + i * 8, &word, sizeof word);
    }
  }
}

}  // namespace lanefold
