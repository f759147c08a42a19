// The linear for one or two rows and a narrow matrix, where the only cost is waiting.
//
// A block takes one strip, and each of its waves a segment, whose start it has fetched before the previous kernel ends.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/finisher.h"
#include "backends/gpu/kernels/passing_on.h"

namespace lanefold::gpu {
namespace {

constexpr int kNarrowThreads = kNormAdders;
constexpr int kStripColumnBits = 4;
constexpr int kUnitNumbers = kDepthUnit * kTileSide;  // of a strip

struct NarrowShared {
  alignas(16) uint16_t starts[kCopiesOverlap ? Narrow::kSegments : 1][kUnitNumbers];
  Products<Narrow::kSegments, kMaxNormedRows> sums;
  NormPartials partials;
  // The input rows follow.

  static size_t bytes(int rows, int inputs) { return sizeof(NarrowShared) + InputRows::bytes(rows, inputs); }
};

struct NarrowArguments : LinearArguments {
  bool passes_on;

  DEVICE int segment_start(int segment) const { return std::min(segment * Narrow::segment_columns(inputs), depth()); }
};

/// The segment's first unit goes to shared memory, and the rest to the cache.
DEVICE void fetch_segment(const NarrowArguments& a, int segment, uint16_t* start) {
  constexpr int kLineNumbers = 32;
  const uint16_t* first = a.strip(block_x()) + a.segment_start(segment) * kTileSide;
  const int numbers = (a.segment_start(segment + 1) - a.segment_start(segment)) * kTileSide;
  NO_UNROLL
  for (int i = lane_index() * 8; i < std::min(numbers, int{kUnitNumbers}); i += kWaveLanes * 8)
    copy_async(start + i, first + i);
  NO_UNROLL
  for (int i = kUnitNumbers + lane_index() * kLineNumbers; i < numbers; i += kWaveLanes * kLineNumbers)
    prefetch(first + i);
}

template <DType kType>
SHARING_KERNEL(kNarrowThreads, 2)
narrow_decode(NarrowArguments a) {
  constexpr int kBlockWaves = kNarrowThreads / kWaveLanes;
  auto& shared = shared_memory<NarrowShared>();
  const RowPrologue<kNarrowThreads> prologue(a.norm, a.inputs, false);
  for (int segment = wave_index(); kCopiesOverlap && segment < Narrow::kSegments; segment += kBlockWaves) {
    fetch_segment(a, segment, shared.starts[segment]);
  }
  Finisher<kNarrowThreads> finisher(a, block_x(), 1, kStripColumnBits);
  a.passes_on ? await_inputs_and_pass_on() : await_inputs();
  finisher.load_residual();
  const InputRows x(&shared + 1, a);
  x.load(a, kType, prologue, shared.partials);

  for (int segment = wave_index(); segment < Narrow::kSegments; segment += kBlockWaves) {
    Sums sums;
    const auto add_unit = [&](const uint16_t* weights, int column) INLINED {
      UNROLL
      for (int tile = 0; tile < kDepthUnit / kTileSide; ++tile) {
        multiply_add_narrow<kType>(sums, load_packed_left(weights + tile * kTileNumbers), x, column + tile * kTileSide);
      }
    };
    NO_UNROLL
    for (int column = a.segment_start(segment); column < a.segment_start(segment + 1); column += kDepthUnit) {
      const bool is_fetched = kCopiesOverlap && column == a.segment_start(segment);
      is_fetched ? add_unit(shared.starts[segment], column) : add_unit(a.strip(block_x()) + column * kTileSide, column);
    }
    shared.sums.put(sums, segment, 0);
  }
  sync_block();
  finisher.finish([&](int row, int /*matrix*/, int column) {
    float total = 0;
    UNROLL
    for (int segment = 0; segment < Narrow::kSegments; ++segment)
      total += shared.sums.numbers[row][segment * kTileSide + column];
    return total;
  });
}

struct NarrowDecodeKernel : Narrow {
  static constexpr std::string_view kName = kPassingLinear;
  static constexpr std::string_view kServes =
      "up to 512 outputs of 1,024 inputs or more, and 1 or 2 rows that fit in shared memory";
  static constexpr const Layout* kLayout = &kFragmentStrips;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.bucket.rows <= kMaxNormedRows &&
           std::cmp_less_equal(NarrowShared::bytes(site.bucket.rows, width_of(site, op.in)),
                               site.device->shared_memory_bytes);
  }

  static void launch(const FusedLinear& op, const GpuCall& call) {
    const NarrowArguments a{arguments_of(call, Product(op)), precedes_mixture(call)};
    call.stream->launch(is_bf16(call) ? narrow_decode<DType::bf16> : narrow_decode<DType::f16>,
                        {{a.strips()}, kNarrowThreads, NarrowShared::bytes(a.rows, a.inputs)}, a);
  }
};

}  // namespace

std::vector<Port> narrow_decode_ports() { return linear_ports<NarrowDecodeKernel>(); }

}  // namespace lanefold::gpu
