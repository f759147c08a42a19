// The portable product for quantised weights. Each wave expands the slabs of its own strip, once for all of the block's
// tokens, which pass through a ring beside them.

#include "backends/gpu/kernels/grouped.h"
#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {
namespace {

constexpr int kTileThreads = kBlockStrips * kWaveLanes;

/// As many as fit with the largest slabs.
template <int kTokens>
constexpr int kTileStages = !kCopiesOverlap ? 1
                            : kTokens == 32 ? 3
                                            : 2;

template <int kTokens>
struct Stage {
  using Tile = SharedTile<kTokens>;
  Tile input[kSlabColumns / Tile::kColumns];
  // A slab for each wave follows.

  LANEFOLD_PORTABLE static int bytes(int slab_pitch) {
    return static_cast<int>(sizeof(Stage)) + kBlockStrips * slab_pitch;
  }
  DEVICE static Stage& at(int index, int slab_pitch) {
    return *reinterpret_cast<Stage*>(&shared_memory<std::byte>() + index * bytes(slab_pitch));
  }
  DEVICE std::byte* own_slab(int slab_pitch) {
    return reinterpret_cast<std::byte*>(this + 1) + wave_index() * slab_pitch;
  }

  DEVICE void fetch_input(const LinearArguments& a, const RowTile& tile, int slab) {
    constexpr int kRowChunks = kSlabColumns / 8;
    const int place = thread_index() % kRowChunks * 8;
    const int column = slab * kSlabColumns + place;
    UNROLL
    for (int pass = 0; pass < kTokens * kRowChunks / kTileThreads; ++pass) {
      const int token = (pass * kTileThreads + thread_index()) / kRowChunks;
      const size_t row = tile.first + token;
      const bool present = token < tile.count && column < a.inputs;
      copy_async(input[place / Tile::kColumns].at(token, place % Tile::kColumns),
                 static_cast<const uint16_t*>(a.in) + (present ? row * a.inputs + column : 0), present);
    }
  }
};

template <DType kType, int kTokens>
KERNEL(kTileThreads) quantized_tile(QuantizedArguments a) {
  constexpr int kTiles = kTokens / kTileSide;
  const BlockTile block = a.linear.tile(kTokens, kBlockStrips);
  if (block.count == 0) return;
  const Slabs strip = a.strip(block.first_strip + wave_index(), block.expert);
  const SlabRange range(a);
  const auto stage_at = [&](int index) -> Stage<kTokens>& { return Stage<kTokens>::at(index, a.slab_pitch); };
  const auto fetch_weights = [&](int slab, int index) {
    const int bytes = strip.format.bytes;
    fetch_slab<false>(stage_at(index).own_slab(a.slab_pitch) + lane_chunk(), strip.first + slab * bytes + lane_chunk(),
                      bytes, slab < range.end);
  };
  const auto fetch_input = [&](int slab, int index) {
    if (slab < range.end) stage_at(index).fetch_input(a.linear, block, slab);
    commit_copies();
  };
  for (int index = 0; index < kTileStages<kTokens>; ++index) fetch_weights(range.begin + index, index);
  await_inputs();
  for (int index = 0; index < kTileStages<kTokens>; ++index) fetch_input(range.begin + index, index);

  SlabReader<kType> reader(strip.format);
  Sums sums[kTiles];
  Sums totals[kTiles];
  for (int slab = range.begin, index = 0; slab < range.end;) {
    for (const int end = std::min(slab + a.segment_slabs(), range.end); slab < end; ++slab) {
      await_copies<kTileStages<kTokens> - 1>();
      sync_block();
      Stage<kTokens>& stage = stage_at(index);
      reader.for_each_tile(stage.own_slab(a.slab_pitch), [&](int tile, const Left& weights) {
        UNROLL
        for (int t = 0; t < kTiles; ++t) {
          multiply_add<kType>(sums[t], weights, load_right(stage.input[tile / 4], t * kTileSide, tile % 4 * kTileSide));
        }
      });
      sync_block();
      fetch_weights(slab + kTileStages<kTokens>, index);
      fetch_input(slab + kTileStages<kTokens>, index);
      index = index + 1 == kTileStages<kTokens> ? 0 : index + 1;
    }
    end_segment(sums, totals);
  }
  finish_block(a, block, totals);
}

template <int kTileTokens, int kRowLimit>
struct TileKernel {
  static constexpr const Layout* kLayout = &kSlabStrips;
  static constexpr int kTokens = kTileTokens;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return !given(op.norm.weight) && site.bucket.rows <= kRowLimit;
  }

  static size_t scratch_bytes(const FusedLinear& op, const Site& site) {
    return BlockGrid(site, op, kTokens).scratch_bytes();
  }

  static void launch(const Product& op, const GpuCall& call) {
    const QuantizedArguments arguments = quantized_arguments_of(call, op);
    const size_t shared_bytes = std::max<size_t>(kTileStages<kTokens> * Stage<kTokens>::bytes(arguments.slab_pitch),
                                                 sizeof(Products<kBlockStrips, kTokens>));
    BlockGrid(call, op, kTokens).run(call, arguments, [&](const QuantizedArguments& a, Grid grid) {
      call.stream->launch(is_bf16(call) ? quantized_tile<DType::bf16, kTokens> : quantized_tile<DType::f16, kTokens>,
                          {grid, threads_in(call, kBlockStrips), shared_bytes}, a);
    });
  }
};

struct Tile32 : TileKernel<32, 32> {
  static constexpr std::string_view kName = "quantized_tile_32";
  static constexpr std::string_view kServes = "quantised weights, and up to 32 rows with no norm";
};

struct Tile64 : TileKernel<64, INT32_MAX> {
  static constexpr std::string_view kName = "quantized_tile_64";
  static constexpr std::string_view kServes = "quantised weights, and rows with no norm";
};

}  // namespace

std::vector<Port> quantized_tile_ports() { return tile_ports<Tile32, Tile64>(); }

}  // namespace lanefold::gpu
