#pragma once

// What all quantised formats have in common. A codec undoes a file's packing into these terms without changing a value,
// and a back end packs them again as its kernels want them. Neither knows the other.

#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace lanefold {

/// What a code stands for.
enum class Levels : uint8_t {
  integers,  // code - zero
  iq4,       // llama.cpp's 16 uneven levels
  e2m1,      // twice the 4-bit float, which is a whole number; the scale takes the half
  e4m3,      // the 8-bit float; its two NaN codes never occur
};

/// The columns that share a block scale.
constexpr int kBlockColumns = 256;

/// weight = row_scale * (level(code) * scale + offset), where `group` neighbouring columns share a scale and an offset.
/// If `nested`, those two are small integers, which the block's own f16 scale and f16 offset multiply.
struct Scheme {
  int bits = 4;  // 2, 3, 4, 5, 6 or 8
  Levels levels = Levels::integers;
  int zero = 0;                   // at most 2^(bits - 1), and 0 with offsets
  int group = 32;                 // 16, 32, 64, 128 or 256; or 0, for a scale of 1 throughout
  DType scale_type = DType::f16;  // holds each scale and offset exactly, unless nested
  bool offsets = false;
  bool nested = false;      // the integers fit an int8_t, `group` is 16 or 32, and rows are whole blocks
  bool row_scales = false;  // otherwise each is 1

  /// Back ends have layouts for even widths only.
  LANEFOLD_PORTABLE constexpr int held_bits() const { return bits + bits % 2; }
  bool operator==(const Scheme&) const = default;
};

/// The level of a 4-bit code that is not an integer. It fits an int8_t.
LANEFOLD_PORTABLE constexpr int table_level(Levels levels, int code) {
  constexpr int8_t kIq4[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  constexpr int8_t kE2m1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return levels == Levels::iq4 ? kIq4[code] : kE2m1[code];
}

/// An E4M3 byte, moved one bit down, is an f16 that is 256 times too small.
inline float from_e4m3(uint8_t code) { return from_f16((code & 0x80) << 8 | (code & 0x7f) << 7) * 256; }

inline float level_of(const Scheme& scheme, uint8_t code) {
  if (scheme.levels == Levels::e4m3) return from_e4m3(code);
  return static_cast<float>(scheme.levels == Levels::integers ? code - scheme.zero : table_level(scheme.levels, code));
}

struct Format {
  std::string name;  // as users know it, such as Q4_K
  Scheme scheme;
};

/// One row of a quantised matrix. A list that the scheme has no use for is empty. The last group may be short.
struct UnpackedRow {
  UnpackedRow(const Scheme& of, int columns);

  /// Gives each weight as an f32.
  void evaluate(std::span<float> weights) const;

  Scheme scheme;
  std::vector<uint8_t> codes;  // one for each column
  std::vector<float> scales;   // one for each group
  std::vector<float> offsets;
  std::vector<float> block_scales;
  std::vector<float> block_offsets;
  float row_scale = 1;
};

/// A quantised matrix as some file stores it. Several threads may use it at once.
class Codec {
 public:
  virtual ~Codec() = default;

  /// `to` was made for the matrix's scheme and width.
  virtual void unpack(int row, UnpackedRow& to) const = 0;
  /// Lets go of the file's pages that hold these rows. They can still be read again.
  virtual void release(int /*first*/, int /*count*/) const {}
};

}  // namespace lanefold
