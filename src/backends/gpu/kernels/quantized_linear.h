#pragma once

// What the quantised linears share. The inputs are cut into kSegments runs of slabs. Each is summed from zero and the
// sums are added in order, so that one row can keep four times as many waves busy, and give the bits that many rows do.

#include "backends/gpu/kernels/linear.h"
#include "backends/gpu/kernels/slab_reader.h"

namespace lanefold::gpu {

constexpr int kSegments = 4;

/// The slabs of one strip from `first`, or of several strips one after another.
struct Slabs {
  const std::byte* first;
  SlabFormat format;
};

struct QuantizedArguments {
  LinearArguments linear;
  Slabs bands[kMaxBands];  // a gated linear has one for each matrix
  int band_starts[kMaxBands];
  int slabs;       // in a strip
  int slab_pitch;  // the largest slab's bytes
  /// Null unless each block takes one segment: [segment][row][strip][kTileSide].
  float* segment_sums = nullptr;

  LANEFOLD_PORTABLE int segment_slabs() const { return divide_up(slabs, kSegments); }
  DEVICE int segment_start(int segment) const { return std::min(segment * segment_slabs(), slabs); }

  /// Counts as LinearArguments::strip does.
  DEVICE Slabs strip(int index, int expert) const {
    index = std::min(index, linear.strips() - 1);
    const bool gated = linear.up != nullptr;
    Slabs found = bands[0];
    int place = gated ? index / 2 : index;
    UNROLL
    for (int band = 1; band < kMaxBands; ++band) {
      if (gated ? index % 2 == band : index >= band_starts[band]) found = bands[band];
      if (!gated && index >= band_starts[band]) place = index - band_starts[band];
    }
    found.first +=
        static_cast<size_t>(place) * slabs * found.format.bytes + linear.expert_offset(gated && index % 2 == 1, expert);
    return found;
  }

  DEVICE float* segment_sum(int segment, int row, int strip) const {
    return segment_sums + ((static_cast<size_t>(segment) * linear.rows + row) * linear.strips() + strip) * kTileSide;
  }
};

int strips_of(const Site& site, const FusedLinear& op);
int slab_pitch_of(const Site& site, const FusedLinear& op);
QuantizedArguments quantized_arguments_of(const Call& call, const Product& op);

inline bool has_common_formats(const QuantizedArguments& a) {
  return std::ranges::all_of(a.bands,
                             [](const Slabs& band) { return band.first == nullptr || is_common(band.format); });
}

/// Where this lane's first 16 bytes lie in what its wave copies.
DEVICE int lane_chunk() { return lane_index() * 16; }

/// For one wave. `to` and `from` point at each lane's first chunk.
template <bool kReadOnce, int kMostBytes = kMaxSlabBytes>
DEVICE void fetch_slab(std::byte* to, const std::byte* from, int bytes, bool wanted) {
  UNROLL
  for (int first = 0; first < kMostBytes; first += kWaveLanes * 16) {
    if (wanted && first < bytes && (first + kWaveLanes * 16 <= bytes || first + lane_chunk() < bytes))
      kReadOnce ? stream_async(to + first, from + first) : copy_async(to + first, from + first);
  }
}

// The kernels for many rows give a block this many strips, one to a wave.
constexpr int kBlockStrips = 8;

/// The slabs that a block of such a kernel takes: all of them, or the one segment that block_z() names.
struct SlabRange {
  int begin;
  int end;

  DEVICE explicit SlabRange(const QuantizedArguments& a)
      : begin(a.segment_start(block_z())), end(a.segment_sums != nullptr ? a.segment_start(block_z() + 1) : a.slabs) {}
};

/// Ends such a kernel, whose ring is free to be overwritten once every wave is here.
template <int kBatch = 4, int kTiles>
DEVICE void finish_block(const QuantizedArguments& a, const BlockTile& tile, const Sums (&totals)[kTiles]) {
  constexpr int kThreads = kBlockStrips * kWaveLanes;
  constexpr int kTokens = kTiles * kTileSide;
  constexpr int kRowQuads = kBlockStrips * kTileSide / 4;
  auto& products = shared_memory<Products<kBlockStrips, kTokens>>();
  sync_block();
  UNROLL
  for (int t = 0; t < kTiles; ++t) products.put(totals[t], wave_index(), t * kTileSide);
  sync_block();

  if (a.segment_sums == nullptr) return products.template finish<kThreads, kBatch>(a.linear, tile);
  const int place = thread_index() % kRowQuads * 4;
  if (tile.first_strip + place / kTileSide >= a.linear.strips()) return;
  for (int token = thread_index() / kRowQuads; token < tile.count; token += kThreads / kRowQuads) {
    *reinterpret_cast<Quad*>(a.segment_sum(block_z(), tile.first + token, tile.first_strip) + place) =
        products.quad(token, place);
  }
}

/// The host's side of such a kernel, whose blocks take `tokens` rows. Where the blocks would be too few for the device,
/// each takes one segment, and a second launch adds them up. The grouped product has blocks enough.
class BlockGrid {
 public:
  BlockGrid(const Site& site, const Product& op, int tokens);

  size_t scratch_bytes() const { return splits_ ? sizeof(float) * kSegments * bucket_rows_ * strips_ * kTileSide : 0; }

  /// `launch(arguments, grid)` launches the kernel.
  void run(const GpuCall& call, QuantizedArguments a,
           const std::function<void(const QuantizedArguments&, Grid)>& launch) const;

 private:
  int tokens_;
  int bucket_rows_;
  int strips_;
  bool splits_;
};

}  // namespace lanefold::gpu
