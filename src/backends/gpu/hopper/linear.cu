// The matrix product on Hopper. Eight waves each take a strip, which they hold in registers as the portable kernels do,
// and multiply it with tokens that stay in shared memory. A ninth feeds the ring. Its group of four gives its registers
// to the others.
//
// With two panels of tokens, two blocks with the same tokens make a cluster along z, and each brings in one panel for
// both.

#include "backends/gpu/hopper/instructions.h"
#include "backends/gpu/hopper/ports.h"
#include "backends/gpu/kernels/grouped.h"

namespace lanefold::gpu {
namespace {

constexpr int kStrips = 8;
constexpr int kThreads = kStrips * kWaveLanes;  // that multiply
constexpr int kBlockThreads = kThreads + kGroupWaves * kWaveLanes;
constexpr int kStepColumns = 64;
constexpr int kStepTiles = kStepColumns / kTileSide;

template <int kPanels>
struct Shared {
  struct alignas(1024) Stage {
    SharedTile<kPanelTokens> input[kPanels];
    uint16_t weights[kStrips][kStepTiles * kTileNumbers];
  };
  static constexpr int kStages = 192 * 1024 / sizeof(Stage);

  union {
    Stage ring[kStages];
    Products<kStrips, kPanels * kPanelTokens> products;
  };
  PhaseBarrier filled[kStages];
  PhaseBarrier emptied[kStages];
};

struct Arguments {
  CUtensorMap input;
  LinearArguments linear;
};

/// For one thread.
template <int kPanels>
DEVICE void feed(const Arguments& arguments, const BlockTile& tile, int steps) {
  constexpr int kStages = Shared<kPanels>::kStages;
  auto& shared = shared_memory<Shared<kPanels>>();
  const uint16_t* strips[kStrips];
  UNROLL
  for (int s = 0; s < kStrips; ++s) strips[s] = arguments.linear.strip(tile.first_strip + s, tile.expert);
  NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    auto& stage = shared.ring[step % kStages];
    PhaseBarrier& filled = shared.filled[step % kStages];
    if (step >= kStages) shared.emptied[step % kStages].await(step / kStages - 1);
    filled.arrive_expecting(sizeof stage);
    if constexpr (kPanels == 1) {
      copy_box(stage.input, arguments.input, tile.first, step * kStepColumns, filled);
    } else {
      copy_box_to_pair(&stage.input[block_z()], arguments.input, tile.first + block_z() * kPanelTokens,
                       step * kStepColumns, filled);
    }
    UNROLL
    for (int s = 0; s < kStrips; ++s)
      copy_bulk(stage.weights[s], strips[s] + step * kStepTiles * kTileNumbers, sizeof stage.weights[0], filled);
  }
}

/// Starts half of a step, and then waits for the half before it. So the matrix units always have work queued.
template <DType kType, int kTiles, class Stage>
DEVICE void start_half(Sums (&sums)[kTiles], const Stage& stage, int first_tile) {
  Left weights[kStepTiles / 2];
  UNROLL
  for (int k = 0; k < kStepTiles / 2; ++k)
    weights[k] = load_packed_left(&stage.weights[wave_index()][(first_tile + k) * kTileNumbers]);
  begin_products(sums);
  UNROLL
  for (int k = 0; k < kStepTiles / 2; ++k)
    start_multiply_add<kType>(sums, weights[k], describe_tile(stage.input[0].at(0, (first_tile + k) * kTileSide)));
  commit_products();
  await_earlier_products();
}

template <DType kType, int kPanels>
DEVICE void multiply(const LinearArguments& a, const BlockTile& tile, int steps) {
  constexpr int kStages = Shared<kPanels>::kStages;
  constexpr int kTiles = kPanels * kPanelTokens / kTileSide;
  auto& shared = shared_memory<Shared<kPanels>>();
  Sums sums[kTiles];
  for (int step = 0; step < steps; ++step) {
    shared.filled[step % kStages].await(step / kStages);
    start_half<kType>(sums, shared.ring[step % kStages], 0);
    // The step before has now ended. A block that has no use for its stage might not be there to hear so.
    if (const int spent = step - 1; spent >= 0 && spent + kStages < steps) {
      PhaseBarrier& emptied = shared.emptied[spent % kStages];
      emptied.arrive();
      if (kPanels == 2 && lane_index() == 0)
        emptied.arrive_in(1 - block_z());  // for the tokens, which waves read whole
    }
    start_half<kType>(sums, shared.ring[step % kStages], kStepTiles / 2);
  }
  await_products(sums);

  sync_first<kThreads>();
  UNROLL
  for (int t = 0; t < kTiles; ++t) shared.products.put(sums[t], wave_index(), t * kTileSide);
  sync_first<kThreads>();
  shared.products.template finish<kThreads, 16>(a, tile);
}

template <DType kType, int kPanels>
DEVICE void run_block(const Arguments& arguments) {
  auto& shared = shared_memory<Shared<kPanels>>();
  const int steps = divide_up(arguments.linear.inputs, kStepColumns);
  BlockTile tile = arguments.linear.tile(kPanels * kPanelTokens, kPanels * kStrips);
  tile.first_strip += block_z() * kStrips;
  if (same_in_wave(tile.count) == 0) return;
  if (thread_index() < Shared<kPanels>::kStages) {
    shared.filled[thread_index()].reset(1);
    shared.emptied[thread_index()].reset(kThreads + (kPanels - 1) * kStrips);
    publish_writes();
  }
  kPanels == 1 ? sync_block() : sync_cluster();
  await_inputs();
  if (const int wave = same_in_wave(wave_index()); wave < kStrips) {
    grow_to_registers<232>();
    multiply<kType, kPanels>(arguments.linear, tile, steps);
  } else {
    shrink_to_registers<40>();
    if (wave == kStrips && lane_index() == 0) feed<kPanels>(arguments, tile, steps);
  }
}

template <DType kType>
SHARING_KERNEL(kBlockThreads, 1)
linear_hopper_128(const __grid_constant__ Arguments arguments) {
  run_block<kType, 1>(arguments);
}

template <DType kType>
SHARING_KERNEL(kBlockThreads, 1)
__cluster_dims__(1, 1, 2) linear_hopper_256(const __grid_constant__ Arguments arguments) {
  run_block<kType, 2>(arguments);
}

template <int kPanels, int kMinRows>
struct HopperKernel {
  static constexpr const Layout* kLayout = &kFragmentStrips;
  static constexpr int kTokens = kPanels * kPanelTokens;
  template <DType kType>
  static constexpr auto kKernel = kPanels == 1 ? linear_hopper_128<kType> : linear_hopper_256<kType>;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.device->runs_sm_90a && !given(op.norm.weight) && site.bucket.rows >= kMinRows;
  }

  static void launch(const Product& op, const GpuCall& call) {
    const LinearArguments a = arguments_of(call, op);
    Grid grid = a.grid(kTokens, kPanels * kStrips);
    grid.z = kPanels;
    call.stream->launch(is_bf16(call) ? kKernel<DType::bf16> : kKernel<DType::f16>,
                        {grid, kBlockThreads, sizeof(Shared<kPanels>)},
                        {describe_rows(a.in, a.rows, a.inputs, kPanelTokens), a});
  }
};

struct Hopper256 : HopperKernel<2, 513> {
  static constexpr std::string_view kName = "linear_hopper_256";
  static constexpr std::string_view kServes = "sm_90a: over 512 rows with no norm, of a width that is a multiple of 8";
};

struct Hopper128 : HopperKernel<1, 65> {
  static constexpr std::string_view kName = "linear_hopper_128";
  static constexpr std::string_view kServes = "sm_90a: over 64 rows with no norm, of a width that is a multiple of 8";
};

}  // namespace

std::vector<Port> hopper_linear_ports() { return tile_ports<Hopper256, Hopper128>(); }

}  // namespace lanefold::gpu
