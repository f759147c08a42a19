#pragma once

// A quantised matrix is its bands, which are rows of one scheme, and then every row's scale if any row has one.

#include "backends/gpu/kernels/slab.h"

namespace lanefold::gpu {

extern const Layout kSlabStrips;

constexpr int kMaxBands = 3;  // for Q, K and V

struct Band {
  Scheme scheme;
  int first_row = 0;
  int rows = 0;
  size_t offset = 0;  // in bytes
};

struct BandedMatrix {
  /// `weight` is quantised.
  explicit BandedMatrix(const Weight& weight);

  std::vector<Band> bands;
  int slabs;  // in a strip
  std::optional<size_t> row_scales_offset;
  size_t bytes = 0;

  const float* row_scales(const std::byte* matrix) const {
    return row_scales_offset ? reinterpret_cast<const float*>(matrix + *row_scales_offset) : nullptr;
  }
};

/// Whether the weight is quantised, in few enough bands, each of whole strips. Any other is held as 16-bit numbers.
bool fits_slabs(const Weight& weight, int most_bands);

}  // namespace lanefold::gpu
