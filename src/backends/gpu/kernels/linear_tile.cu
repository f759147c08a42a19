// The portable matrix product. A block takes some strips and some tokens, and walks along the inputs 64 at a time with
// both operands passing through a ring in shared memory.

#include "backends/gpu/kernels/grouped.h"

namespace lanefold::gpu {
namespace {

constexpr int kWaves = 4;
constexpr int kTileThreads = kWaves * kWaveLanes;
constexpr int kStepColumns = 64;
constexpr int kStepNumbers = kStepColumns * kTileSide;  // of one strip

/// A block's tile and a wave's share of it. Waves that get no share only help to copy.
template <int kBlockStrips, int kBlockTokens, int kWaveStrips, int kWaveTokens, int kMostStages>
struct Tiling {
  static constexpr int kStrips = kBlockStrips;
  static constexpr int kTokens = kBlockTokens;
  static constexpr int kOwnStrips = kWaveStrips;
  static constexpr int kOwnTiles = kWaveTokens / kTileSide;

  struct Stage {
    alignas(16) uint16_t weights[kStrips][kStepNumbers];
    SharedTile<kTokens> input;
  };
  static constexpr int kStages =
      std::min(kCopiesOverlap ? kMostStages : 2, kSharedBytes / static_cast<int>(sizeof(Stage)));

  union Shared {
    Stage ring[kStages];
    Products<kStrips, kTokens> products;
  };
};

/// One thread's part in filling the ring.
template <class T>
class Loader {
 public:
  DEVICE Loader(const LinearArguments& a, const BlockTile& tile)
      : inputs_(a.inputs),
        rows_(tile.count),
        input_(static_cast<const uint16_t*>(a.in) + static_cast<size_t>(tile.first) * a.inputs) {
    UNROLL
    for (int j = 0; j < kWeightChunks; ++j)
      weights_[j] = a.strip(tile.first_strip + place(j) / kStepNumbers, tile.expert) + place(j) % kStepNumbers;
  }

  DEVICE void fetch_weights(int step, typename T::Stage& stage) const {
    UNROLL
    for (int j = 0; j < kWeightChunks; ++j)
      copy_async(&stage.weights[0][0] + place(j), weights_[j] + step * kStepNumbers);
  }

  DEVICE void fetch_input(int step, typename T::Stage& stage) const {
    const int column = thread_index() % 8 * 8;
    UNROLL
    for (int j = 0; j < divide_up(T::kTokens * 8, kTileThreads); ++j) {
      const int row = j * (kTileThreads / 8) + thread_index() / 8;
      const bool present = row < rows_ && step * kStepColumns + column < inputs_;
      if (T::kTokens * 8 >= kTileThreads || row < T::kTokens) {
        copy_async(stage.input.at(row, column), input_ + (present ? row * inputs_ + step * kStepColumns + column : 0),
                   present);
      }
    }
  }

 private:
  static constexpr int kWeightChunks = T::kStrips * kStepNumbers / 8 / kTileThreads;
  DEVICE static int place(int chunk) { return (chunk * kTileThreads + thread_index()) * 8; }

  int inputs_;
  int rows_;
  const uint16_t* input_;
  const uint16_t* weights_[kWeightChunks];
};

template <DType kType, class T>
DEVICE void multiply_step(Sums (&sums)[T::kOwnStrips][T::kOwnTiles], const typename T::Stage& stage, int strip,
                          int token) {
  UNROLL
  for (int k = 0; k < kStepColumns / kTileSide; ++k) {
    Right tokens[T::kOwnTiles];
    UNROLL
    for (int t = 0; t < T::kOwnTiles; ++t) tokens[t] = load_right(stage.input, token + t * kTileSide, k * kTileSide);
    UNROLL
    for (int s = 0; s < T::kOwnStrips; ++s) {
      const Left weights = load_packed_left(&stage.weights[strip + s][k * kTileNumbers]);
      UNROLL
      for (int t = 0; t < T::kOwnTiles; ++t) multiply_add<kType>(sums[s][t], weights, tokens[t]);
    }
  }
}

template <DType kType, class T, bool kNarrow>
KERNEL(kTileThreads) linear_tile(LinearArguments a) {
  auto& shared = shared_memory<typename T::Shared>();
  const BlockTile tile = a.tile(T::kTokens, T::kStrips);
  if (tile.count == 0) return;
  const int steps = divide_up(a.inputs, kStepColumns);
  const Loader<T> loader(a, tile);

  for (int step = 0; step < std::min(T::kStages - 1, steps); ++step) loader.fetch_weights(step, shared.ring[step]);
  await_inputs();
  for (int step = 0; step < T::kStages - 1; ++step) {
    if (step < steps) loader.fetch_input(step, shared.ring[step]);
    commit_copies();
  }

  const int strip = wave_index() % (T::kStrips / T::kOwnStrips) * T::kOwnStrips;
  const int token = wave_index() / (T::kStrips / T::kOwnStrips) * T::kOwnTiles * kTileSide;
  const bool has_work = token < tile.count;
  Sums sums[T::kOwnStrips][T::kOwnTiles];
  Sums totals[T::kOwnTiles];  // of a narrow matrix's segments
  const int segment_steps = Narrow::segment_columns(a.inputs) / kStepColumns;
  static_assert(!kNarrow || T::kOwnStrips == 1);
  for (int step = 0; step < steps; ++step) {
    await_copies<T::kStages - 2>();
    sync_block();  // this step's stage is full, and every wave has left the one that is refilled next
    if (const int ahead = step + T::kStages - 1; ahead < steps) {
      loader.fetch_weights(ahead, shared.ring[ahead % T::kStages]);
      loader.fetch_input(ahead, shared.ring[ahead % T::kStages]);
    }
    commit_copies();
    if (has_work) multiply_step<kType, T>(sums, shared.ring[step % T::kStages], strip, token);
    if (kNarrow && ((step + 1) % segment_steps == 0 || step + 1 == steps)) end_segment(sums[0], totals);
  }

  sync_block();
  if (has_work) {
    UNROLL
    for (int s = 0; s < T::kOwnStrips; ++s) {
      UNROLL
      for (int t = 0; t < T::kOwnTiles; ++t)
        shared.products.put(kNarrow ? totals[t] : sums[s][t], strip + s, token + t * kTileSide);
    }
  }
  sync_block();
  shared.products.template finish<kTileThreads>(a, tile);
}

template <class T, int kRowLimit, bool kNarrow = false>
struct TileKernel {
  static constexpr const Layout* kLayout = &kFragmentStrips;
  static constexpr int kTokens = T::kTokens;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return !given(op.norm.weight) && site.bucket.rows <= kRowLimit;
  }

  static void launch(const Product& op, const GpuCall& call) {
    const LinearArguments a = arguments_of(call, op);
    call.stream->launch(is_bf16(call) ? linear_tile<DType::bf16, T, kNarrow> : linear_tile<DType::f16, T, kNarrow>,
                        {a.grid(T::kTokens, T::kStrips), threads_in(call, kWaves), sizeof(typename T::Shared)}, a);
  }
};

// With few rows the weights are the cost, so tiles are narrow enough to give every multiprocessor some, and rings deep.
struct Tile16 : TileKernel<Tiling<2, 16, 1, 16, 12>, 16> {
  static constexpr std::string_view kName = "linear_tile_16";
  static constexpr std::string_view kServes = "up to 16 rows with no norm, of a width that is a multiple of 8";
};

struct Tile64 : TileKernel<Tiling<2, 64, 2, 16, 6>, 128> {
  static constexpr std::string_view kName = "linear_tile_64";
  static constexpr std::string_view kServes = "up to 128 rows with no norm, of a width that is a multiple of 8";
};

// A wave's 64 by 64 sums take 128 registers a lane, and two blocks fit a multiprocessor. The products of 128 tokens
// would not fit in AMD's shared memory.
constexpr int kWideTokens = sizeof(Products<8, 128>) <= kSharedBytes ? 128 : 64;
struct Tile128 : TileKernel<Tiling<8, kWideTokens, 4, kWideTokens / 2, 3>, INT32_MAX> {
  static constexpr std::string_view kName = "linear_tile_128";
  static constexpr std::string_view kServes = "rows with no norm, of a width that is a multiple of 8";
};

struct NarrowTile : TileKernel<Tiling<2, 32, 1, 16, 8>, INT32_MAX, true>, Narrow {
  static constexpr std::string_view kName = "narrow_tile";
  static constexpr std::string_view kServes = "up to 512 outputs of 1,024 inputs or more, with no norm";
};

}  // namespace

std::vector<Port> linear_tile_ports() {
  std::vector<Port> ports = linear_ports<NarrowTile>();
  std::ranges::copy(tile_ports<Tile16, Tile64, Tile128>(), std::back_inserter(ports));
  return ports;
}

}  // namespace lanefold::gpu
