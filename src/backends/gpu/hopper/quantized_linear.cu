// The quantised product on Hopper. Each wave expands its slab into registers, which are the instruction's left operand,
// while the other group of four waves keeps the matrix units busy. A second set of sums for the segments' totals leaves
// room for 128 tokens.

#include "backends/gpu/hopper/instructions.h"
#include "backends/gpu/hopper/ports.h"
#include "backends/gpu/kernels/grouped.h"
#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {
namespace {

constexpr int kThreads = kBlockStrips * kWaveLanes;
constexpr int kStages = 4;
using InputTile = SharedTile<kPanelTokens>;

struct Shared {
  struct alignas(1024) Stage {
    InputTile input[kSlabColumns / InputTile::kColumns];
    std::byte slabs[kBlockStrips][kMaxSlabBytes];
  };
  Stage ring[kStages];  // and at the end, the products
  PhaseBarrier filled[kStages];
  PhaseBarrier emptied[kStages];
};

struct Arguments {
  CUtensorMap input;
  QuantizedArguments product;
};

/// For one wave. Lane s copies the slab of strip s, and lane 0 the input as well.
DEVICE void fetch(const CUtensorMap& input, int first_row, const Slabs& strip, Shared& shared, int step, int slab) {
  Shared::Stage& stage = shared.ring[step % kStages];
  PhaseBarrier& filled = shared.filled[step % kStages];
  const int lane = lane_index();
  if (lane < kBlockStrips) {
    const int bytes = strip.format.bytes;
    filled.arrive_expecting(bytes + (lane == 0 ? static_cast<int>(sizeof stage.input) : 0));
    copy_bulk(stage.slabs[lane], strip.first + slab * bytes, bytes, filled);
  }
  if (lane == 0) {
    UNROLL
    for (int half = 0; half < 2; ++half) {
      copy_box(&stage.input[half], input, first_row, slab * kSlabColumns + half * InputTile::kColumns, filled);
    }
  }
  sync_wave();
}

template <DType kType>
DEVICE void start_step(Sums (&sums)[1][8], const SlabFormat& own_format, const Shared::Stage& stage) {
  Left weights[kSlabTiles];
  specialize(own_format, [&](const SlabFormat format) INLINED {
    SlabReader<kType>(format).for_each_tile(stage.slabs[wave_index()],
                                            [&](int tile, const Left& operand) { weights[tile] = operand; });
  });
  begin_products(sums);
  UNROLL
  for (int k = 0; k < kSlabTiles; ++k) {
    start_multiply_add<kType>(sums[0], weights[k], describe_tile(stage.input[k / 4].at(0, k % 4 * kTileSide)));
  }
  commit_products();
}

template <DType kType>
__global__ void __launch_bounds__(kThreads, 1) quantized_hopper(const __grid_constant__ Arguments arguments) {
  const QuantizedArguments& a = arguments.product;
  auto& shared = shared_memory<Shared>();
  const SlabRange range(a);
  const int steps = range.end - range.begin;
  const int wave = exchange(wave_index(), 0);  // the shuffle shows the compiler that a wave does not diverge on it
  const BlockTile tile = a.linear.tile(kPanelTokens, kBlockStrips);
  if (exchange(tile.count, 0) == 0) return;
  const Slabs fed = a.strip(tile.first_strip + lane_index(), tile.expert);
  const SlabFormat format = a.strip(tile.first_strip + wave, 0).format;
  if (thread_index() < kStages) {
    shared.filled[thread_index()].reset(kBlockStrips);
    shared.emptied[thread_index()].reset(kBlockStrips);
    publish_barriers();
  }
  sync_block();
  await_inputs();
  for (int step = 0; wave == 0 && step < std::min(int{kStages}, steps); ++step) {
    fetch(arguments.input, tile.first, fed, shared, step, range.begin + step);
  }

  Sums sums[1][8];
  Sums totals[8];
  for (int step = 0; step < steps;) {
    for (const int end = std::min(step + a.segment_slabs(), steps); step < end; ++step) {
      shared.filled[step % kStages].await(step / kStages);
      start_step<kType>(sums, format, shared.ring[step % kStages]);
      if (const int spent = step - 1; wave == 0 && spent >= 0 && spent + kStages < steps) {
        shared.emptied[spent % kStages].await(spent / kStages);
        fetch(arguments.input, tile.first, fed, shared, spent + kStages, range.begin + spent + kStages);
      }
      await_products(sums);
      if (lane_index() == 0) shared.emptied[step % kStages].arrive();
    }
    end_segment(sums[0], totals);
  }
  finish_block(a, tile, totals);
}

struct HopperKernel {
  static constexpr std::string_view kName = "quantized_hopper";
  static constexpr std::string_view kServes = "sm_90a: quantised weights, and over 64 rows with no norm";
  static constexpr const Layout* kLayout = &kSlabStrips;
  static constexpr int kTokens = kPanelTokens;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.device->runs_sm_90a && !given(op.norm.weight) && site.bucket.rows > kGraphRows;
  }

  static size_t scratch_bytes(const FusedLinear& op, const Site& site) {
    return BlockGrid(site, op, kTokens).scratch_bytes();
  }

  static void launch(const Product& op, const GpuCall& call) {
    BlockGrid(call, op, kTokens)
        .run(call, quantized_arguments_of(call, op), [&](const QuantizedArguments& a, Grid grid) {
          call.stream->launch(is_bf16(call) ? quantized_hopper<DType::bf16> : quantized_hopper<DType::f16>,
                              {grid, kThreads, sizeof(Shared)},
                              {describe_rows(a.linear.in, a.linear.rows, a.linear.inputs, kTokens), a});
        });
  }
};

}  // namespace

std::vector<Port> hopper_quantized_ports() { return tile_ports<HopperKernel>(); }

}  // namespace lanefold::gpu
