// The matrix product on Hopper. Eight waves each take a strip, which they hold in registers as the portable kernels do,
// and multiply it with tokens that stay in shared memory. The first also feeds the ring, while its products run: a
// ninth wave for that would leave each lane 168 registers, too few to keep a step's products in flight together.

#include "backends/gpu/hopper/instructions.h"
#include "backends/gpu/hopper/ports.h"
#include "backends/gpu/kernels/grouped.h"

namespace lanefold::gpu {
namespace {

constexpr int kStrips = 8;
constexpr int kThreads = kStrips * kWaveLanes;
constexpr int kStepColumns = 64;
constexpr int kStepTiles = kStepColumns / kTileSide;

template <int kPanels>
struct Shared {
  struct alignas(1024) Stage {
    SharedTile<kPanelTokens> input[kPanels];
    uint16_t weights[kStrips][kStepTiles * kTileNumbers];
  };
  /// Two panels fill a multiprocessor's shared memory and registers. One panel leaves room for a second block.
  static constexpr int kStages = kPanels == 2 ? 4 : 3;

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

/// For one wave. Lane s copies strip s, and lane 0 the input as well.
template <int kPanels>
DEVICE void fetch(const Arguments& arguments, int first_row, const uint16_t* strip, Shared<kPanels>& shared, int step) {
  auto& stage = shared.ring[step % Shared<kPanels>::kStages];
  PhaseBarrier& filled = shared.filled[step % Shared<kPanels>::kStages];
  const int lane = lane_index();
  if (lane == 0) {
    filled.arrive_expecting(sizeof stage);
    copy_box(stage.input, arguments.input, first_row, step * kStepColumns, filled);
  }
  if (lane < kStrips)
    copy_bulk(stage.weights[lane], strip + step * kStepTiles * kTileNumbers, sizeof stage.weights[0], filled);
  sync_wave();
}

template <DType kType, int kPanels>
DEVICE void start_step(Sums (&sums)[kPanels][8], const typename Shared<kPanels>::Stage& stage) {
  Left weights[kStepTiles];
  UNROLL
  for (int k = 0; k < kStepTiles; ++k) weights[k] = load_packed_left(&stage.weights[wave_index()][k * kTileNumbers]);
  begin_products(sums);
  UNROLL
  for (int k = 0; k < kStepTiles; ++k) {
    UNROLL
    for (int p = 0; p < kPanels; ++p)
      start_multiply_add<kType>(sums[p], weights[k], describe_tile(stage.input[p].at(0, k * kTileSide)));
  }
  commit_products();
}

template <DType kType, int kPanels>
__global__ void __launch_bounds__(kThreads, 2 / kPanels) linear_hopper(const __grid_constant__ Arguments arguments) {
  constexpr int kStages = Shared<kPanels>::kStages;
  auto& shared = shared_memory<Shared<kPanels>>();
  const int steps = divide_up(arguments.linear.inputs, kStepColumns);
  const bool feeds =
      exchange(wave_index(), 0) == 0;  // the shuffle shows the compiler that a wave does not diverge here
  const BlockTile tile = arguments.linear.tile(kPanels * kPanelTokens, kStrips);
  if (exchange(tile.count, 0) == 0) return;
  const uint16_t* strip = arguments.linear.strip(tile.first_strip + lane_index(), tile.expert);
  if (thread_index() < kStages) {
    shared.filled[thread_index()].reset(1);
    shared.emptied[thread_index()].reset(kStrips);
    publish_writes();
  }
  sync_block();
  await_inputs();
  for (int step = 0; feeds && step < std::min(int{kStages}, steps); ++step)
    fetch(arguments, tile.first, strip, shared, step);

  Sums sums[kPanels][8];
  for (int step = 0; step < steps; ++step) {
    shared.filled[step % kStages].await(step / kStages);
    start_step<kType>(sums, shared.ring[step % kStages]);
    if (const int spent = step - 1; feeds && spent >= 0 && spent + kStages < steps) {
      shared.emptied[spent % kStages].await(spent / kStages);
      fetch(arguments, tile.first, strip, shared, spent + kStages);
    }
    await_products(sums);  // the other four waves keep the matrix units busy meanwhile
    if (lane_index() == 0) shared.emptied[step % kStages].arrive();
  }

  sync_block();
  UNROLL
  for (int p = 0; p < kPanels; ++p) {
    UNROLL
    for (int t = 0; t < 8; ++t) shared.products.put(sums[p][t], wave_index(), p * kPanelTokens + t * kTileSide);
  }
  sync_block();
  shared.products.template finish<kThreads, 8 * kPanels>(arguments.linear, tile);
}

template <int kPanels, int kMinRows>
struct HopperKernel {
  static constexpr const Layout* kLayout = &kFragmentStrips;
  static constexpr int kTokens = kPanels * kPanelTokens;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.device->runs_sm_90a && !given(op.norm.weight) && site.bucket.rows >= kMinRows;
  }

  static void launch(const Product& op, const GpuCall& call) {
    const LinearArguments a = arguments_of(call, op);
    call.stream->launch(is_bf16(call) ? linear_hopper<DType::bf16, kPanels> : linear_hopper<DType::f16, kPanels>,
                        {a.grid(kTokens, kStrips), kThreads, sizeof(Shared<kPanels>)},
                        {describe_rows(a.in, a.rows, a.inputs, kTokens), a});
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
