// The quantised linear for a few rows, where the only cost should be reading the weights.
//
// A block brings in the input once. Its waves are the four segments of two strips, and each goes on through a few more
// strips of the same format, with no barrier. A wave streams its slabs through a ring of its own, which is filled
// before the previous kernel has ended. The sums wait in shared memory for one epilogue at the end.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {
namespace {

constexpr int kMaxRows = 8;
constexpr int kStrips = 2;  // at a time
constexpr int kMaxTurns = 8;
constexpr int kWaves = kStrips * kSegments;
constexpr int kThreads = kWaves * kWaveLanes;
constexpr int kShortRing = kCopiesOverlap ? 4 : 1;
constexpr int kLongRing = kCopiesOverlap ? 8 : 1;
constexpr int kRingsOffset = round_up<int>(sizeof(NormReducer), 128);

/// How the strips are shared out, and where things lie in a block's shared memory after its reducer.
struct Arrangement {
  int turns;
  int stages;
  int slab_pitch;
  int rows;

  LANEFOLD_PORTABLE int block_strips() const { return kStrips * turns; }
  LANEFOLD_PORTABLE int ring_bytes() const { return stages * slab_pitch; }
  LANEFOLD_PORTABLE int sum_pitch() const { return block_strips() * kTileSide + 4; }  // the 4 shifts the banks
  LANEFOLD_PORTABLE int sums_offset() const { return kRingsOffset + kWaves * ring_bytes(); }
  LANEFOLD_PORTABLE int input_offset() const { return sums_offset() + kSegments * rows * sum_pitch() * 4; }
  size_t bytes(int inputs) const { return input_offset() + InputRows::bytes(rows, inputs); }
};

struct DecodeArguments {
  QuantizedArguments product;
  Arrangement arrangement;
  int first_blocks[kMaxBands];  // of each band, so that no block has two; a gated linear counts as one
  bool quantizes_input;
};

struct StripRange {
  int first;
  int end;
};

DEVICE StripRange strips_of_block(const DecodeArguments& d) {
  const QuantizedArguments& a = d.product;
  const int count = d.arrangement.block_strips();
  int first = 0;
  int end = a.linear.strips();
  UNROLL
  for (int band = 0; band < kMaxBands; ++band) {
    if (block_x() >= d.first_blocks[band]) {
      first = a.band_starts[band] + (block_x() - d.first_blocks[band]) * count;
    } else if (d.first_blocks[band] != INT32_MAX) {
      end = std::min(end, a.band_starts[band]);
    }
  }
  return {first, std::min(end, first + count)};
}

/// Copies a wave's slabs, one a call: the same segment of strip after strip.
class SlabFeed {
 public:
  /// `gap` is the bytes from the end of one segment to the start of the next.
  DEVICE SlabFeed(const std::byte* first, int segment_slabs, int turns, int gap)
      : from_(first), segment_slabs_(segment_slabs), gap_(gap), left_(segment_slabs * turns), in_turn_(segment_slabs) {}

  DEVICE void fetch(std::byte* to, int bytes) {
    fetch_slab(to, from_, bytes, left_-- > 0);
    commit_copies();
    const bool turns = --in_turn_ == 0;
    from_ += bytes + (turns ? gap_ : 0);
    in_turn_ = turns ? segment_slabs_ : in_turn_;
  }

 private:
  const std::byte* from_;
  int segment_slabs_;
  int gap_;
  int left_;
  int in_turn_;
};

/// Two blocks may run on a multiprocessor while one of the next kernel's waits there.
template <DType kType>
SHARING_KERNEL(kThreads, 3)
quantized_decode(DecodeArguments d) {
  const QuantizedArguments& a = d.product;
  const Arrangement& plan = d.arrangement;
  std::byte* const memory = &shared_memory<std::byte>();
  const StripRange strips = strips_of_block(d);
  const int own = wave_index() % kStrips;
  const int segment = wave_index() / kStrips;
  const int turns = divide_up(strips.end - strips.first - own, kStrips);
  const int first_slab = a.segment_start(segment);
  const int slabs = a.segment_start(segment + 1) - first_slab;
  const Slabs strip = a.strip(strips.first + own);
  const int slab_bytes = strip.format.bytes;
  const int turn_slabs = a.slabs * (a.linear.up != nullptr ? 1 : kStrips);

  std::byte* const ring = memory + kRingsOffset + wave_index() * plan.ring_bytes();
  SlabFeed feed(strip.first + first_slab * slab_bytes, slabs, turns, (turn_slabs - slabs) * slab_bytes);
  if (a.linear.norm.weight != nullptr) prefetch_norm(a.linear.norm, a.linear.inputs);
  for (int place = 0; place < plan.ring_bytes(); place += plan.slab_pitch) feed.fetch(ring + place, slab_bytes);
  await_inputs();
  const InputRows x(memory + plan.input_offset(), a.linear);
  x.load<kThreads>(a.linear, kType, d.quantizes_input, shared_memory<NormReducer>());

  const auto sums_of = [&](int part, int token) {
    return reinterpret_cast<float*>(memory + plan.sums_offset()) + (part * plan.rows + token) * plan.sum_pitch();
  };
  specialize(strip.format, [&](const SlabFormat format) INLINED {
    SlabReader<kType> reader(format);
    for (int turn = 0, place = 0; turn < turns; ++turn) {
      Sums sums;
      for (int column = first_slab * kSlabColumns; column < (first_slab + slabs) * kSlabColumns;
           column += kSlabColumns) {
        plan.stages == kLongRing ? await_copies<kLongRing - 1>() : await_copies<kShortRing - 1>();
        sync_wave();
        reader.for_each_tile(ring + place, [&](int tile, const Left& weights) {
          multiply_add_narrow<kType>(sums, weights, x, column + tile * kTileSide);
        });
        sync_wave();
        feed.fetch(ring + place, format.bytes);
        place = place + plan.slab_pitch == plan.ring_bytes() ? 0 : place + plan.slab_pitch;
      }
      UNROLL
      for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
        if (sum_column(i) >= std::min(a.linear.rows, int{kMaxRows})) continue;
        sums_of(segment, sum_column(i))[(turn * kStrips + own) * kTileSide + sum_row(i)] = sums.at[i];
      }
    }
  });
  sync_block();
  const auto total = [&](int token, int place) {
    return sum_of_quads<kSegments>([&](int part) { return load_quad(sums_of(part, token) + place); });
  };
  finish_products<kThreads, kStrips * kMaxTurns, kMaxRows>(a.linear, strips.first, 0, total, strips.end - strips.first);
}

Arrangement arrange(const Site& site, const FusedLinear& op) {
  const int units = site.device->units;
  const int pairs = divide_up(strips_of(site, op), kStrips);
  int blocks = units * (kCopiesOverlap ? 2 : 8);  // without a ring, only other blocks can keep loads in flight
  Arrangement plan{std::min(divide_up(pairs, blocks), kMaxTurns), kLongRing, slab_pitch_of(site, op), site.bucket.rows};
  // Half of a multiprocessor's shared memory is left to the next kernel.
  const size_t wanted = plan.bytes(width_of(site, op.in)) * (pairs > units ? 2 : 1);
  if (std::cmp_greater(2 * wanted, site.device->shared_memory_bytes)) plan.stages = kShortRing;
  return plan;
}

struct DecodeKernel {
  static constexpr std::string_view kName = "quantized_decode";
  static constexpr std::string_view kServes =
      "quantised weights, and up to 8 rows (2 with a norm) that fit in shared memory";
  static constexpr const Layout* kLayout = &kSlabStrips;

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.bucket.rows <= (given(op.norm.weight) ? kMaxNormedRows : kMaxRows) &&
           std::cmp_less_equal(arrange(site, op).bytes(width_of(site, op.in)), site.device->shared_memory_bytes);
  }

  static void launch(const FusedLinear& op, const GpuCall& call, bool quantizes_input = false) {
    DecodeArguments d{quantized_arguments_of(call, op), arrange(call, op), {}, quantizes_input};
    const LinearArguments& linear = d.product.linear;
    const auto start_of = [&](int band) {
      const bool absent = band == kMaxBands || (band > 0 && linear.up != nullptr);
      return absent ? linear.strips() : std::min(d.product.band_starts[band], linear.strips());
    };
    int blocks = 0;
    for (int band = 0; band < kMaxBands; ++band) {
      const int strips = start_of(band + 1) - start_of(band);
      d.first_blocks[band] = strips > 0 ? blocks : INT32_MAX;
      blocks += divide_up(strips, d.arrangement.block_strips());
    }
    call.stream->launch(is_bf16(call) ? quantized_decode<DType::bf16> : quantized_decode<DType::f16>,
                        {{blocks}, threads_in(call, kWaves), d.arrangement.bytes(linear.inputs)}, d);
  }
};

/// More rows than this takes are quantised once, by the expansion, and not again by every block.
struct BitLinearKernel : DecodeKernel {
  static constexpr std::string_view kName = BitLinear::kName;
  static constexpr std::string_view kServes = "quantised weights, and 1 or 2 rows that fit in shared memory";

  static bool accepts(const FusedLinear& op, const Site& site) {
    return site.bucket.rows <= kMaxNormedRows && DecodeKernel::accepts(op, site);
  }
  static void launch(const FusedLinear& op, const GpuCall& call) { DecodeKernel::launch(op, call, true); }
};

}  // namespace

std::vector<Port> quantized_decode_ports() {
  std::vector<Port> ports = linear_ports<DecodeKernel>();
  ports.push_back(gpu_port<BitLinear, AnyLinear<BitLinearKernel>>());
  return ports;
}

}  // namespace lanefold::gpu
