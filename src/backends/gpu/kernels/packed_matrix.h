#pragma once

// How a matrix lies on a GPU. It is cut into strips of 16 rows, and each strip into 16x16 tiles that follow one another
// in the order in which a wave's lanes hold them. So a wave reads a strip as one stream, with no shuffling.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

/// Rows are padded with zeros to a multiple of the longest step that any kernel takes along them.
constexpr int kDepthUnit = 128;

/// Of pinned memory, for packing. Large enough that launches cost nothing beside the copying, and small enough to pin
/// quickly.
constexpr size_t kStagingBytes = size_t{16} << 20;

extern const Layout kFragmentStrips;

/// Where a number lies in a matrix whose padded rows are `depth` long.
DEVICE size_t packed_index(int row, int column, int depth) {
  return static_cast<size_t>(row / kTileSide) * kTileSide * depth + column / kTileSide * kTileNumbers +
         FragmentLayout::packed_place(row % kTileSide, column % kTileSide);
}

/// Kernels copy rows in chunks of 16 bytes.
inline bool has_whole_chunks(const Site& site, WeightId matrix) { return (*site.program)[matrix].columns % 8 == 0; }

}  // namespace lanefold::gpu
