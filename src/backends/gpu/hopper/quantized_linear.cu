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
constexpr int kMostStages = 8;
constexpr int kTileAlignment = 1024;

/// How many blocks a multiprocessor has registers for.
constexpr int blocks_that_share(int tokens) { return tokens < kPanelTokens ? 2 : 1; }

struct Arguments {
  CUtensorMap input;
  QuantizedArguments product;
  int stages;
};

/// A step's place in the ring.
struct Turn {
  int stage = 0;
  int lap = 0;

  DEVICE Turn next(int stages) const { return stage + 1 < stages ? Turn{stage + 1, lap} : Turn{0, lap + 1}; }
};

/// Shared memory: the stages' inputs, then their slabs, then the barriers. At the end the products lie over the first
/// two. A wave brings in its own slabs, and so waits for no other before it does. The first wave also brings in the
/// input.
template <int kTokens>
class Ring {
 public:
  using Input = SharedTile<kTokens>[kSlabColumns / SharedTile<kTokens>::kColumns];
  struct Barriers {
    PhaseBarrier filled[kMostStages];
    PhaseBarrier input_read[kMostStages];
  };

  LANEFOLD_PORTABLE static int stage_bytes(int slab_pitch) { return sizeof(Input) + kBlockStrips * slab_pitch; }

  DEVICE Ring(const Arguments& a, int wave)
      : inputs_(&shared_memory<Input>()),
        slabs_(reinterpret_cast<std::byte*>(inputs_ + a.stages) + wave * a.stages * a.product.slab_pitch),
        barriers_(
            *reinterpret_cast<Barriers*>(&shared_memory<std::byte>() + a.stages * stage_bytes(a.product.slab_pitch))),
        slab_pitch_(a.product.slab_pitch) {
    if (thread_index() < kMostStages) {
      barriers_.filled[thread_index()].reset(kBlockStrips + 1);
      barriers_.input_read[thread_index()].reset(kBlockStrips);
      publish_writes();
    }
    sync_block();
  }

  DEVICE const Input& input(int stage) const { return inputs_[stage]; }
  DEVICE std::byte* own_slab(int stage) const { return slabs_ + stage * slab_pitch_; }

  DEVICE void fetch_slab(int stage, const Slabs& strip, int slab) const {
    sync_wave();  // every lane has read the slab that was there
    if (lane_index() == 0) {
      barriers_.filled[stage].arrive_expecting(strip.format.bytes);
      copy_bulk(own_slab(stage), strip.first + slab * strip.format.bytes, strip.format.bytes, barriers_.filled[stage]);
    }
    sync_wave();
  }

  DEVICE void fetch_input(int stage, const CUtensorMap& rows, int first_row, int slab) const {
    if (lane_index() == 0) {
      barriers_.filled[stage].arrive_expecting(sizeof(Input));
      UNROLL
      for (int half = 0; half < 2; ++half) {
        copy_box(&inputs_[stage][half], rows, first_row, slab * kSlabColumns + half * SharedTile<kTokens>::kColumns,
                 barriers_.filled[stage]);
      }
    }
    sync_wave();
  }

  DEVICE void await_filled(Turn turn) const { barriers_.filled[turn.stage].await(turn.lap); }
  DEVICE void await_input_read(Turn turn) const { barriers_.input_read[turn.stage].await(turn.lap); }
  DEVICE void leave_input(Turn turn) const {
    if (lane_index() == 0) barriers_.input_read[turn.stage].arrive();
  }

 private:
  Input* inputs_;
  std::byte* slabs_;
  Barriers& barriers_;
  int slab_pitch_;
};

template <DType kType, int kTokens>
DEVICE void start_step(Sums (&sums)[kTokens / kTileSide], const SlabFormat& own_format, const Ring<kTokens>& ring,
                       int stage) {
  Left weights[kSlabTiles];
  specialize<Formats::common_or_any>(own_format, [&](const SlabFormat format) INLINED {
    SlabReader<kType>(format).for_each_tile(ring.own_slab(stage),
                                            [&](int tile, const Left& operand) { weights[tile] = operand; });
  });
  begin_products(sums);
  UNROLL
  for (int k = 0; k < kSlabTiles; ++k) {
    start_multiply_add<kType>(sums, weights[k], describe_tile(ring.input(stage)[k / 4].at(0, k % 4 * kTileSide)));
  }
  commit_products();
}

template <DType kType, int kTokens>
SHARING_KERNEL(kThreads, blocks_that_share(kTokens))
quantized_hopper(const __grid_constant__ Arguments arguments) {
  const QuantizedArguments& a = arguments.product;
  const int stages = arguments.stages;
  const SlabRange range(a);
  const int wave = same_in_wave(wave_index());
  const BlockTile tile = a.linear.tile(kTokens, kBlockStrips);
  if (same_in_wave(tile.count) == 0) return;
  const Slabs strip = a.strip(tile.first_strip + wave, tile.expert);
  const Ring<kTokens> ring(arguments, wave);
  const int first_filling = std::min(stages, range.end - range.begin);
  for (int stage = 0; stage < first_filling; ++stage) ring.fetch_slab(stage, strip, range.begin + stage);
  await_inputs();
  for (int stage = 0; wave == 0 && stage < first_filling; ++stage) {
    ring.fetch_input(stage, arguments.input, tile.first, range.begin + stage);
  }

  Sums sums[kTokens / kTileSide];
  Sums totals[kTokens / kTileSide];
  Turn turn;
  Turn spent;
  for (int slab = range.begin; slab < range.end;) {
    for (const int end = std::min(slab + a.segment_slabs(), range.end); slab < end; ++slab) {
      ring.await_filled(turn);
      start_step<kType>(sums, strip.format, ring, turn.stage);
      if (slab + stages < range.end) ring.fetch_slab(turn.stage, strip, slab + stages);
      if (wave == 0 && slab > range.begin && slab - 1 + stages < range.end) {
        ring.await_input_read(spent);
        ring.fetch_input(spent.stage, arguments.input, tile.first, slab - 1 + stages);
      }
      await_products(sums);
      ring.leave_input(turn);
      spent = turn;
      turn = turn.next(stages);
    }
    end_segment(sums, totals);
  }
  finish_block<kTokens == kPanelTokens ? 16 : 4>(a, tile, totals);
}

template <int kTileTokens, int kMinRows>
struct HopperKernel {
  static constexpr const Layout* kLayout = &kSlabStrips;
  static constexpr int kTokens = kTileTokens;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.device->runs_sm_90a && !given(op.norm.weight) && site.bucket.rows >= kMinRows;
  }

  static size_t scratch_bytes(const FusedLinear& op, const Site& site) {
    return BlockGrid(site, op, kTokens).scratch_bytes();
  }

  static void launch(const Product& op, const GpuCall& call) {
    BlockGrid(call, op, kTokens)
        .run(call, quantized_arguments_of(call, op), [&](const QuantizedArguments& a, Grid grid) {
          // While there are multiprocessors enough, a block takes all of one's memory, so that no two meet on one.
          const int sharers = grid.x * grid.y * grid.z > call.device->units ? blocks_that_share(kTokens) : 1;
          const int room = call.device->shared_memory_bytes / sharers - kTileAlignment;
          const int stage_bytes = Ring<kTokens>::stage_bytes(a.slab_pitch);
          const int stages = std::min(room / stage_bytes, kMostStages);
          call.stream->launch(
              is_bf16(call) ? quantized_hopper<DType::bf16, kTokens> : quantized_hopper<DType::f16, kTokens>,
              {grid, kThreads, stages * stage_bytes + sizeof(typename Ring<kTokens>::Barriers)},
              {describe_rows(a.linear.in, a.linear.rows, a.linear.inputs, kTokens), a, stages});
        });
  }
};

struct Hopper128 : HopperKernel<128, 65> {
  static constexpr std::string_view kName = "quantized_hopper";
  static constexpr std::string_view kServes = "sm_90a: quantised weights, and over 64 rows with no norm";
};

struct Hopper64 : HopperKernel<64, 33> {
  static constexpr std::string_view kName = "quantized_hopper_64";
  static constexpr std::string_view kServes = "sm_90a: quantised weights, and over 32 rows with no norm";
};

struct Hopper32 : HopperKernel<32, 9> {
  static constexpr std::string_view kName = "quantized_hopper_32";
  static constexpr std::string_view kServes = "sm_90a: quantised weights, and over 8 rows with no norm";
};

}  // namespace

std::vector<Port> hopper_quantized_ports() { return tile_ports<Hopper128, Hopper64, Hopper32>(); }

}  // namespace lanefold::gpu
