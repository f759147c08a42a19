// The quantised linear for a few rows, where the only cost should be reading the weights.
//
// A block takes neighbouring strips of one format, and brings in the input once. Each wave takes a run of those strips'
// segments, which lie one after another in memory, and streams it through a ring of its own, with no barrier. The rings
// fill while the previous kernel ends. The sums wait in shared memory for one epilogue at the end.
//
// Each multiprocessor gets one block.

#include <bit>

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/finisher.h"
#include "backends/gpu/kernels/lookahead.h"

namespace lanefold::gpu {
namespace {

constexpr int kMaxRows = 8;
constexpr int kDecodeThreads = kNormAdders;
constexpr int kManySlabs = 128;  // for a block: twice what its rings hold
constexpr int kRingsOffset = round_up<int>(sizeof(NormPartials), 128);

/// Where things lie in a block's shared memory, after the norm's partial sums.
struct Arrangement {
  int matrices;  // 2 if gated
  int strips;    // of each matrix, at most
  int waves;     // that multiply
  int slab_pitch;
  int rows;

  LANEFOLD_PORTABLE int ring_bytes() const { return kRingStages * slab_pitch; }
  LANEFOLD_PORTABLE int sum_pitch() const { return matrices * strips * kSegments * kTileSide + 4; }  // 4 shifts banks
  LANEFOLD_PORTABLE int sums_offset() const { return kRingsOffset + waves * ring_bytes(); }
  LANEFOLD_PORTABLE int input_offset() const { return sums_offset() + rows * sum_pitch() * 4; }
  size_t bytes(int inputs) const { return input_offset() + InputRows::bytes(rows, inputs); }
};

/// The blocks that share out one band's strips. A gated linear's blocks take the same strips of both matrices.
struct BandShare {
  int first_block = INT32_MAX;
  Runs strips;
  Runs segments[2];  // that the waves of one matrix take, in a block with the fewer strips and with the more
};

struct DecodeArguments {
  QuantizedArguments product;
  Arrangement arrangement;
  BandShare shares[kMaxBands];
  int column_bits;  // that count a block's outputs
  bool quantizes_input;
  Lookahead lookahead;
};

DEVICE int band_of_block(const DecodeArguments& d) {
  int band = -1;
  UNROLL
  for (const BandShare& share : d.shares) band += block_x() >= share.first_block ? 1 : 0;
  return band;
}

/// The sums of a block's segments, in shared memory.
class SegmentSums {
 public:
  DEVICE SegmentSums(std::byte* memory, const Arrangement& plan)
      : numbers_(reinterpret_cast<float*>(memory + plan.sums_offset())), plan_(plan) {}

  DEVICE void put(int matrix, int segment, const Sums& sums, int rows) const {
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
      if (FragmentLayout::column(0, i) < kMaxRows && sum_column(i) < rows)
        at(sum_column(i), matrix, segment)[sum_row(i)] = sums.at[i];
    }
  }

  DEVICE float total(int row, int matrix, unsigned column) const {
    const float* first = at(row, matrix, static_cast<int>(column / kTileSide) * kSegments) + column % kTileSide;
    float total = 0;
    UNROLL
    for (int segment = 0; segment < kSegments; ++segment) total += first[segment * kTileSide];
    return total;
  }

 private:
  DEVICE float* at(int row, int matrix, int segment) const {
    return numbers_ + row * plan_.sum_pitch() + (matrix * plan_.strips * kSegments + segment) * kTileSide;
  }

  float* numbers_;
  const Arrangement& plan_;
};

/// Half of the registers are left to the small kernels that run before and after it.
template <DType kType, Formats kFormats>
SHARING_KERNEL(kDecodeThreads, 2)
quantized_decode(DecodeArguments d) {
  const QuantizedArguments& a = d.product;
  const Arrangement& plan = d.arrangement;
  const RowPrologue<kDecodeThreads> prologue(a.linear.norm, a.linear.inputs, d.quantizes_input);
  std::byte* const memory = &shared_memory<std::byte>();
  const int band = band_of_block(d);
  const Run strips = d.shares[band].strips.at(block_x() - d.shares[band].first_block);
  Finisher<kDecodeThreads> finisher(a.linear, strips.first, strips.count, d.column_bits);

  const int wave = same_in_wave(wave_index());
  const int gated = plan.matrices - 1;
  const int matrix = wave & gated;
  const Run segments =
      wave < plan.waves ? d.shares[band].segments[strips.count - d.shares[band].strips.count].at(wave >> gated) : Run{};
  const auto slab_of = [&](unsigned segment) {
    return static_cast<int>(segment / kSegments) * a.slabs + a.segment_start(static_cast<int>(segment % kSegments));
  };
  const Slabs& source = a.bands[band + matrix];
  const size_t first_slab =
      static_cast<size_t>(strips.first - d.shares[band].strips.first) * a.slabs + slab_of(segments.first);
  SlabRing<> ring(memory + kRingsOffset + wave * plan.ring_bytes(), source.first + first_slab * source.format.bytes,
                  slab_of(segments.first + segments.count) - slab_of(segments.first), source.format.bytes, false);

  d.lookahead.run(ring, source.format.bytes, wave, plan.waves);
  await_inputs();
  finisher.load_residual();
  const InputRows x(memory + plan.input_offset(), a.linear);
  x.load(a.linear, kType, prologue, shared_memory<NormPartials>());
  const SegmentSums block_sums(memory, plan);
  specialize<kFormats>(source.format, [&](const SlabFormat format) INLINED {
    for (int segment = segments.first; segment < segments.first + segments.count; ++segment) {
      Sums sums;
      const int in_strip = segment & (kSegments - 1);
      NO_UNROLL
      for (int slab = a.segment_start(in_strip); slab < a.segment_start(in_strip + 1); ++slab) {
        SlabReader<kType>(format).for_each_tile(ring.oldest(), [&](int tile, const Left& weights) {
          multiply_add_narrow<kType>(sums, weights, x, slab * kSlabColumns + tile * kTileSide);
        });
        ring.replace_oldest(format.bytes);
      }
      block_sums.put(matrix, segment, sums, a.linear.rows);
    }
  });
  sync_block();
  finisher.finish([&](int row, int of_matrix, unsigned column) { return block_sums.total(row, of_matrix, column); });
}

Arrangement arrange(const Site& site, const FusedLinear& op) {
  const int matrices = given(op.up.weight) ? 2 : 1;
  const int strips = strips_of(site, op) / matrices;
  const int most_strips = kDecodeThreads / kTileSide / matrices / divide_up(site.bucket.rows, 4);
  const int blocks = round_up(divide_up(strips, most_strips), blocks_at_once(site));
  Arrangement plan{matrices, divide_up(strips, blocks), 0, slab_pitch_of(site, op), site.bucket.rows};
  plan.waves = std::min(kDecodeThreads / site.device->wave_lanes, matrices * plan.strips * kSegments);
  while (plan.waves > 4 && std::cmp_greater(plan.bytes(width_of(site, op.in)), site.device->shared_memory_bytes))
    plan.waves -= 4;
  return plan;
}

/// Gives every block that runs at once some of the strips, if there are enough. Gives the number of blocks.
int share_strips(DecodeArguments& d, int strips, int at_once) {
  const auto start_of = [&](int band) {
    const bool absent = band == kMaxBands || (band > 0 && d.arrangement.matrices > 1);
    return absent ? strips : std::min(d.product.band_starts[band], strips);
  };
  const auto least_blocks = [&](int band) {
    return divide_up(start_of(band + 1) - start_of(band), d.arrangement.strips);
  };
  int needed = 0;
  for (int band = 0; start_of(band) < strips; ++band) needed += least_blocks(band);

  int blocks = 0;
  for (int band = 0; start_of(band) < strips; ++band) {
    const Run whole{start_of(band), start_of(band + 1) - start_of(band)};
    const int spare = band == 0 ? round_up(needed, at_once) - needed : 0;
    const int own_blocks = std::min(least_blocks(band) + spare, whole.count);
    BandShare& share = d.shares[band] = {std::exchange(blocks, blocks + own_blocks), Runs::of(whole, own_blocks)};
    for (const int more : {0, 1}) {
      share.segments[more] =
          Runs::of({0, (share.strips.count + more) * kSegments}, d.arrangement.waves / d.arrangement.matrices);
    }
  }
  return blocks;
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

  static const FusedLinear* linear_in(const Stage& stage) {
    return stage.port->name == kName ? std::get_if<FusedLinear>(&stage.op) : nullptr;
  }

  static bool streams_much(const FusedLinear& op, const Site& site) {
    return strips_of(site, op) * divide_up(width_of(site, op.in), kSlabColumns) >= kManySlabs * site.device->units;
  }

  static bool follows_attention(const GpuCall& call) {
    const std::string_view op = call.earlier.empty() ? "" : call.earlier.back().port->op;
    return op == FusedRopeAttention::kName || op == PagedAttention::kName || op == MergeStates::kName;
  }

  /// Beside another of these, a multiprocessor has registers for just one block, which can then fill its rings early.
  /// That slows the other's start, and so pays only if one of the two has much to stream.
  static bool starts_early(const FusedLinear& op, const FusedLinear* before, const Site& site) {
    return before != nullptr && (streams_much(*before, site) || streams_much(op, site));
  }

  template <Formats kFormats>
  static auto kernel(const Site& site) {
    return is_bf16(site) ? quantized_decode<DType::bf16, kFormats> : quantized_decode<DType::f16, kFormats>;
  }

  static void launch(const FusedLinear& op, const GpuCall& call, bool quantizes_input = false) {
    const Arrangement plan = arrange(call, op);
    const int column_bits = static_cast<int>(std::bit_width(plan.strips * kTileSide - 1U));
    DecodeArguments d{quantized_arguments_of(call, op), plan, {}, column_bits, quantizes_input};
    const int blocks = share_strips(d, strips_of(call, op) / plan.matrices, blocks_at_once(call));
    const FusedLinear* before = call.earlier.empty() ? nullptr : linear_in(call.earlier.back());
    const bool early = starts_early(op, before, call);
    if (early && !streams_much(*before, call)) d.lookahead = Lookahead::behind_short_linear();
    if (follows_attention(call))
      d.lookahead = Lookahead::behind_attention(call, call.later.empty() ? nullptr : linear_in(call.later.front()));
    const size_t least_bytes = early ? 0 : too_much_to_share(call);
    call.stream->launch(has_common_formats(d.product) ? kernel<Formats::common>(call) : kernel<Formats::any>(call),
                        {{blocks}, kDecodeThreads, std::max(plan.bytes(d.product.linear.inputs), least_bytes)}, d);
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
