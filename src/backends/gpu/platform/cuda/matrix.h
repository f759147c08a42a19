#pragma once

// A wave's 16x16x16 product, sums += Left · Rightᵀ, of f16 or bf16 into f32. All lanes of the wave take part.
// A `Tile` is any view of shared memory with at(row, column), in which 8 numbers from a multiple of 8 are 16 aligned
// bytes.

#include "backends/gpu/platform/cuda/lanes.h"

namespace lanefold::gpu {

struct alignas(16) Left {
  uint32_t pairs[4];
};
struct Right {
  uint32_t pairs[4];  // rows 0 to 7, then rows 8 to 15: each half is the operand of one instruction
};
struct Sums {
  float at[FragmentLayout::kLaneNumbers] = {};
};

namespace detail {

/// Loads four 8x8 matrices. Lanes 8j to 8j + 7 name the rows of matrix j.
template <class Fragment, bool kTransposed = false>
DEVICE Fragment load_matrices(const uint16_t* row) {
  Fragment f;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.pairs[0]), "=r"(f.pairs[1]), "=r"(f.pairs[2]), "=r"(f.pairs[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(f.pairs[0]), "=r"(f.pairs[1]), "=r"(f.pairs[2]), "=r"(f.pairs[3])
                 : "r"(shared_address(row)));
  }
  return f;
}

DEVICE int lane() { return static_cast<int>(threadIdx.x % 32); }

}  // namespace detail

/// From 256 numbers in the order of FragmentLayout::packed_place.
DEVICE Left load_packed_left(const uint16_t* tile) { return reinterpret_cast<const Left*>(tile)[detail::lane()]; }

template <class Tile>
DEVICE Left load_left(const Tile& tile, int row, int column) {
  return detail::load_matrices<Left>(tile.at(row + (detail::lane() & 15), column + (detail::lane() >> 4) * 8));
}

template <class Tile>
DEVICE Right load_right(const Tile& tile, int row, int column) {
  const int lane = detail::lane();
  return detail::load_matrices<Right>(tile.at(row + (lane & 7) + (lane >> 4) * 8, column + (lane & 8)));
}

/// The operand's rows are the tile's columns.
template <class Tile>
DEVICE Right load_right_transposed(const Tile& tile, int row, int column) {
  return detail::load_matrices<Right, true>(tile.at(row + (detail::lane() & 15), column + (detail::lane() >> 4) * 8));
}

/// Rounds one product's result to be the next one's operand.
template <DType kType>
DEVICE Left to_left(const Sums& sums) {
  Left left;
  UNROLL
  for (int i = 0; i < 4; ++i) left.pairs[i] = to_halves(kType, sums.at[2 * i], sums.at[2 * i + 1]);
  return left;
}

#define LANEFOLD_MMA(type, c, a, b)                                \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <DType kType>
DEVICE void multiply_add(Sums& sums, const Left& left, const Right& right) {
  UNROLL
  for (int half = 0; half < 2; ++half) {
    float* c = sums.at + 4 * half;
    const uint32_t* b = right.pairs + 2 * half;
    if constexpr (kType == DType::bf16) {
      LANEFOLD_MMA("bf16", c, left.pairs, b);
    } else {
      LANEFOLD_MMA("f16", c, left.pairs, b);
    }
  }
}

/// multiply_add with load_right(tile, 0, column), where only the tile's first 8 rows matter.
template <DType kType, class Tile>
DEVICE void multiply_add_narrow(Sums& sums, const Left& left, const Tile& tile, int column) {
  uint32_t right[2];
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
               : "=r"(right[0]), "=r"(right[1])
               : "r"(shared_address(tile.at(detail::lane() & 7, column + (detail::lane() & 8)))));
  if constexpr (kType == DType::bf16) {
    LANEFOLD_MMA("bf16", sums.at, left.pairs, right);
  } else {
    LANEFOLD_MMA("f16", sums.at, left.pairs, right);
  }
}

#undef LANEFOLD_MMA

}  // namespace lanefold::gpu
