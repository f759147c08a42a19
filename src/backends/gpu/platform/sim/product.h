#pragma once

#include "backends/gpu/platform/sim/block.h"

namespace lanefold::gpu::sim {

/// The operands of a matrix instruction, which the lanes of a wave put together before they meet.
struct Product {
  float a[16][16];
  float b[16][16];

  static Product& of_wave() {
    static_assert(sizeof(Product) <= kMailboxBytes);
    return *static_cast<Product*>(mailbox(Scope::wave));
  }

  /// One number of a · bᵀ.
  float at(int a_row, int b_row) const {
    float quarters[4] = {};  // four chains, which the compiler turns into one vector
#pragma GCC unroll 4
    for (int k = 0; k < 16; k += 4) {
      for (int j = 0; j < 4; ++j) quarters[j] += a[a_row][k + j] * b[b_row][k + j];
    }
    return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  }
};

}  // namespace lanefold::gpu::sim
