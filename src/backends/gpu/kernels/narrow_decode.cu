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
};

/// The columns that a wave sums.
struct Segment {
  int begin;
  int end;

  DEVICE static Segment of(const LinearArguments& a, int index) {
    const auto start_of = [&](int i) { return settled(std::min(i * Narrow::segment_columns(a.inputs), a.depth())); };
    return {start_of(index), start_of(index + 1)};
  }
};

/// The segment's first unit goes to shared memory, and the rest to the cache.
DEVICE void fetch_segment(const LinearArguments& a, Segment segment, uint16_t* start) {
  constexpr int kLineNumbers = 32;
  const uint16_t* first = a.strip(block_x()) + segment.begin * kTileSide;
  const int numbers = (segment.end - segment.begin) * kTileSide;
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
  Segment segments[Narrow::kSegments / kBlockWaves];
  const auto index_of = [](int turn) { return turn * kBlockWaves + wave_index(); };
  UNROLL
  for (int turn = 0; turn < Narrow::kSegments / kBlockWaves; ++turn) {
    segments[turn] = Segment::of(a, index_of(turn));
    if (kCopiesOverlap) fetch_segment(a, segments[turn], shared.starts[index_of(turn)]);
  }
  Finisher<kNarrowThreads> finisher(a, block_x(), 1, kStripColumnBits);
  if (!a.passes_on) let_next_start();
  await_inputs_alone();
  let_next_start();
  finisher.load_residual();
  const InputRows x(&shared + 1, a);
  x.load(a, kType, prologue, shared.partials);

  UNROLL
  for (int turn = 0; turn < Narrow::kSegments / kBlockWaves; ++turn) {
    Sums sums;
    const auto add_unit = [&](const uint16_t* weights, int column) INLINED {
      UNROLL
      for (int tile = 0; tile < kDepthUnit / kTileSide; ++tile) {
        multiply_add_narrow<kType>(sums, load_packed_left(weights + tile * kTileNumbers), x, column + tile * kTileSide);
      }
    };
    const auto [begin, end] = segments[turn];
    if (kCopiesOverlap && begin < end) add_unit(shared.starts[index_of(turn)], begin);
    NO_UNROLL
    for (int column = begin + (kCopiesOverlap ? kDepthUnit : 0); column < end; column += kDepthUnit)
      add_unit(a.strip(block_x()) + column * kTileSide, column);
    shared.sums.put(sums, index_of(turn), 0);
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
