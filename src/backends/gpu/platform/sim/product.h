#pragma once

#include "backends/gpu/platform/sim/block.h"
#include "base/numbers.h"

namespace lanefold::gpu::sim {

/// A matrix instruction, whose operands the lanes of a wave put together.
struct Product {
  uint16_t a[16][16];
  uint16_t b[16][16];
  float result[16][16];  // a · bᵀ
  bool multiplied;

  static Product& of_wave() {
    static_assert(sizeof(Product) <= kMailboxBytes);
    return *static_cast<Product*>(mailbox(Scope::wave));
  }

  /// Waits for the other lanes' operands. The first to go on multiplies for all.
  void meet_and_multiply(DType type) {
    multiplied = false;
    meet(Scope::wave, 0);
    if (!multiplied) multiply(type);
  }

 private:
  void multiply(DType type);
};

}  // namespace lanefold::gpu::sim
