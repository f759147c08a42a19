// The linear for one or two rows, where the only cost is reading the weights.
//
// Two waves of a block each stream one strip through a ring of their own, with no barrier between them. The rings are
// filled before the previous kernel has ended, and the whole block then brings in the input, norming it on the way.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/finisher.h"

namespace lanefold::gpu {
namespace {

constexpr int kMaxRows = kMaxNormedRows;
constexpr int kDecodeThreads = 128;
constexpr int kStrips = 2;
constexpr int kColumnBits = 5;
constexpr int kStageNumbers = kDepthUnit * kTileSide;  // 4 KB
/// A matrix of 4,096 rows gives an H100's multiprocessors one block each, and each needs over 20 KB in flight.
constexpr int kUsualStages = kCopiesOverlap ? 6 : 1;
/// A deeper ring keeps the memory busy for longer between two kernels. It leaves room for fewer blocks, which costs
/// more than that gains if the rows are short.
constexpr int kDeepStages = kCopiesOverlap ? 12 : 1;
constexpr int kLeastDeepInputs = 4096;

template <int kStages>
struct Shared {
  alignas(16) uint16_t rings[kStrips][kStages][kStageNumbers];
  Products<kStrips, kMaxRows> products;
  NormPartials partials;
  // The input rows follow.

  static size_t bytes(int rows, int inputs) { return sizeof(Shared) + InputRows::bytes(rows, inputs); }
};

template <DType kType, int kStages>
KERNEL(kDecodeThreads) linear_decode(LinearArguments a) {
  auto& shared = shared_memory<Shared<kStages>>();
  const int wave = wave_index();
  const int steps = a.depth() / kDepthUnit;
  const uint16_t* strip = a.strip(block_x() * kStrips + wave);
  const auto fetch = [&](int step, int stage) {
    if (step < steps) {
      UNROLL
      for (int i = 0; i < kStageNumbers; i += kWaveLanes * 8) {
        stream_async(&shared.rings[wave][stage][i + lane_index() * 8],
                     strip + step * kStageNumbers + i + lane_index() * 8);
      }
    }
    commit_copies();
  };

  const RowPrologue<kDecodeThreads> prologue(a.norm, a.inputs, false);
  if (wave < kStrips) {
    for (int stage = 0; stage < kStages; ++stage) fetch(stage, stage);
  }
  const int own_strips = a.up != nullptr ? 1 : kStrips;  // of each matrix
  Finisher<kDecodeThreads> finisher(a, block_x() * own_strips, own_strips, kColumnBits);
  await_inputs();
  finisher.load_residual();
  const InputRows x(&shared + 1, a);
  x.load(a, kType, prologue, shared.partials);

  if (wave < kStrips) {
    Sums sums;
    for (int step = 0, stage = 0; step < steps; ++step, stage = stage + 1 == kStages ? 0 : stage + 1) {
      await_copies<kStages - 1>();
      sync_wave();
      UNROLL
      for (int tile = 0; tile < kDepthUnit / kTileSide; ++tile) {
        multiply_add_narrow<kType>(sums, load_packed_left(&shared.rings[wave][stage][tile * kTileNumbers]), x,
                                   step * kDepthUnit + tile * kTileSide);
      }
      sync_wave();
      fetch(step + kStages, stage);
    }
    shared.products.put(sums, wave, 0);
  }
  sync_block();
  finisher.finish(
      [&](int row, int matrix, int column) { return shared.products.numbers[row][matrix * kTileSide + column]; });
}

struct DecodeKernel {
  static constexpr std::string_view kName = "linear_decode";
  static constexpr std::string_view kServes =
      "1 or 2 rows that fit in shared memory, of a width that is a multiple of 8";
  static constexpr const Layout* kLayout = &kFragmentStrips;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.bucket.rows <= kMaxRows &&
           std::cmp_less_equal(Shared<kUsualStages>::bytes(site.bucket.rows, width_of(site, op.in)),
                               site.device->shared_memory_bytes);
  }

  static void launch(const FusedLinear& op, const GpuCall& call) {
    const LinearArguments a = arguments_of(call, Product(op));
    const size_t deep_bytes = std::max(Shared<kDeepStages>::bytes(a.rows, a.inputs), 2 * sizeof(Shared<kDeepStages>));
    const bool deep = a.inputs >= kLeastDeepInputs && std::cmp_less_equal(deep_bytes, call.device->shared_memory_bytes);
    if (deep) return launch_with<kDeepStages>(a, call);
    launch_with<kUsualStages>(a, call);
  }

  template <int kStages>
  static void launch_with(const LinearArguments& a, const GpuCall& call) {
    call.stream->launch(is_bf16(call) ? linear_decode<DType::bf16, kStages> : linear_decode<DType::f16, kStages>,
                        {{divide_up(a.strips(), kStrips)}, kDecodeThreads, Shared<kStages>::bytes(a.rows, a.inputs)},
                        a);
  }
};

}  // namespace

std::vector<Port> linear_decode_ports() { return linear_ports<DecodeKernel>(); }

}  // namespace lanefold::gpu
