#pragma once

// How a quantised matrix lies on a GPU. Each strip of 16 rows is a run of slabs, and a slab holds all that 128 of its
// columns need: their codes, then their scales, then their offsets if they have any.
//
// Codes lie in planes of 2, 4 or 8 bits; 6 bits are a plane of 4 and one of 2. A lane's codes come in the pairs that
// its matrix operands hold. A word has several pairs, the first of each in its low half and the second in its high
// half.
//
// Scales lie by twins, rows r and r + 8, and within those by group. Floats keep their type, row r first. Nested scales
// are a plane of 8 bits with a zero of 128, and the twins' f16 block scales follow them. Offsets lie as scales do.

#include "backends/gpu/kernels/packed_matrix.h"

namespace lanefold::gpu {

constexpr int kSlabColumns = kDepthUnit;
constexpr int kSlabTiles = kSlabColumns / kTileSide;
constexpr int kTwins = kTileSide / 2;
constexpr int kMaxSlabBytes = 2560;  // 8 bits, with an f32 scale and offset for every 32
constexpr int kPlainSlabBytes = sizeof(uint16_t) * kTileSide * kSlabColumns;  // of the same weights in 16 bits

/// A kernel reads E4M3 as a number that is this much too small, and so its scales are held this much too large.
constexpr float kE4m3Shortfall = 256;

/// Kernels round a scale and its offset to 16 bits. An offset is about as large as its group's largest weight, so
/// rounding it would cost more than rounding the weights. Those in f32 are therefore moved to this level, the middle
/// one.
LANEFOLD_PORTABLE constexpr int centre_of(const Scheme& scheme) {
  return scheme.offsets && scheme.scale_type == DType::f32 ? 1 << (scheme.bits - 1) : 0;
}

struct SlabFormat {
  int bytes = 0;
  uint8_t bits = 0;
  Levels levels = Levels::integers;
  uint8_t zero = 0;
  uint8_t groups = 0;  // in a row of the slab
  DType scale_type = DType::f16;
  bool offsets = false;
  bool nested = false;
  uint32_t key = 0;  // tells formats apart with one comparison

  LANEFOLD_PORTABLE static constexpr SlabFormat of(const Scheme& scheme) {
    SlabFormat format{.bits = static_cast<uint8_t>(scheme.held_bits()),
                      .levels = scheme.levels,
                      .zero = static_cast<uint8_t>(scheme.zero + centre_of(scheme)),
                      .groups = static_cast<uint8_t>(scheme.group > 0 ? divide_up(kSlabColumns, scheme.group) : 0),
                      .scale_type = scheme.scale_type,
                      .offsets = scheme.offsets,
                      .nested = scheme.nested};
    format.bytes = format.code_bytes() + format.scale_bytes() * (scheme.offsets ? 2 : 1);
    format.key = format.bits | format.groups << 4 | format.zero << 8 | static_cast<int>(format.levels) << 16 |
                 static_cast<int>(format.scale_type) << 18 | (format.offsets ? 1 << 20 : 0) |
                 (format.nested ? 1 << 21 : 0);
    return format;
  }

  LANEFOLD_PORTABLE constexpr int code_bytes() const { return kTileSide * kSlabColumns / 8 * bits; }
  LANEFOLD_PORTABLE constexpr int scale_bytes() const {
    return kTileSide * (nested ? groups + 2 : groups * static_cast<int>(size_of(scale_type)));
  }
};

/// Words that move as one access, or as several of the widest.
template <int kCount>
struct alignas(kCount < 4 ? 4 * kCount : 16) Words {
  uint32_t at[kCount];
};

/// A holder's words of one plane come in runs of one access, and the holders' runs take turns.
struct Plane {
  int bits;

  LANEFOLD_PORTABLE constexpr int word_pairs() const { return 16 / bits; }
  LANEFOLD_PORTABLE constexpr int words() const { return kSlabTiles * kTilePairs / word_pairs(); }
  LANEFOLD_PORTABLE constexpr int run() const { return words() < 4 ? words() : 4; }
  LANEFOLD_PORTABLE constexpr int place(int holder, int word) const {
    return (word / run() * kHolders + holder) * run() + word % run();
  }
};

}  // namespace lanefold::gpu
