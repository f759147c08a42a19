// A mixture of experts for a few rows, in two launches of one kernel.
//
// A block takes a few strips of several matrices, its parts. In the first launch those are the gate and the up of one
// choice, which it multiplies. In the second they are the downs of all of a row's choices, which it combines. A wave
// streams a run of one part's segments, and sums them as the kernels for many rows do, so the bits are the grouped
// product's.
//
// Which weights to read is not known until the router has ended. So the first launch can bring in only its input early,
// and the second only its weights. For one or two rows, every block of both chooses the experts for itself.

#include <bit>

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/passing_on.h"
#include "backends/gpu/kernels/route.h"
#include "backends/gpu/kernels/slab_ring.h"

namespace lanefold::gpu {
namespace {

constexpr int kMoeThreads = kNormAdders;
static_assert(kMoeThreads == kRouteThreads);
constexpr int kMostMoeRows = 16;
constexpr int kMostBlockStrips = 8;
constexpr int kPlainSlabBytes = sizeof(uint16_t) * kTileSide * kSlabColumns;

struct MoeArguments {
  LinearArguments linear;
  SlabFormat formats[2];  // of its two matrices; only the size, if they are not quantised
  RouteArguments route;
  bool combines;  // the second launch does
  bool input_is_passed_on;
  bool has_factors;
  int parts;
  int strips;       // of a block
  int column_bits;  // that count its outputs
  int segments;     // of a strip
  int waves;        // that multiply
  int runs;         // that a part's segments are cut into
  int ring_bytes;

  // In shared memory: the norm's partial sums, the ballot, the rings, the segments' sums and the input.
  int rings_offset;
  int sums_offset;
  int input_offset;

  DEVICE Ballot ballot() const { return {&shared_memory<NormPartials>() + 1, route, block_z()}; }
  DEVICE int expert(int part) const { return ballot().expert(combines ? part : block_y()); }
  DEVICE float* segment_sums(int part, int segment) const {
    return reinterpret_cast<float*>(&shared_memory<std::byte>() + sums_offset) +
           (part * strips * segments + segment) * kTileSide;
  }
};

/// One run of one part's segments, which count through the block's strips. It can be made before the experts are known.
template <int kSegmentCount>
struct Task {
  DEVICE Task(const MoeArguments& a, int index, bool exists)
      : part(settled(index % a.parts)), slabs(a.linear.depth() / kSlabColumns) {
    const int strips = std::min(a.strips, divide_up(a.linear.outputs, kTileSide) - block_x() * a.strips);
    const Run run = exists ? Runs::of({0, strips * a.segments}, a.runs).at(index / a.parts) : Run{};
    const auto slab_of = [&](unsigned segment) {
      return static_cast<int>(segment / kSegmentCount) * slabs + start_in_strip(segment % kSegmentCount);
    };
    segments = {settled(run.first), settled(run.count)};
    first_slab = settled(block_x() * a.strips * slabs + slab_of(run.first));
    slab_count = settled(slab_of(run.first + run.count) - slab_of(run.first));
  }

  DEVICE int start_in_strip(unsigned segment) const {
    return std::min(static_cast<int>(segment) * divide_up(slabs, kSegmentCount), slabs);
  }
  DEVICE bool is_up(const MoeArguments& a) const { return !a.combines && part == 1; }
  DEVICE SlabFormat format(const MoeArguments& a) const { return is_up(a) ? a.formats[1] : a.formats[0]; }

  template <class Ring>
  DEVICE Ring start(const MoeArguments& a) const {
    const auto* matrix = reinterpret_cast<const std::byte*>(a.linear.matrix(is_up(a), a.expert(part)));
    const int bytes = format(a).bytes;
    return Ring(&shared_memory<std::byte>() + a.rings_offset + wave_index() * a.ring_bytes,
                matrix + static_cast<size_t>(first_slab) * bytes, slab_count, bytes, true);
  }

  int part;
  int slabs;  // of a strip
  Run segments;
  int first_slab;  // of the matrix
  int slab_count;
};

/// A fragment whose rows are all one input.
struct RepeatedRow {
  const uint16_t* numbers;

  DEVICE const uint16_t* at(int /*row*/, int column) const { return numbers + column; }
};

template <DType kType, bool kQuantized, int kCount, class Ring>
DEVICE void sum_segments(const MoeArguments& a, const Task<kCount>& task, Ring& ring, RepeatedRow x) {
  const auto walk = [&](const SlabFormat format) INLINED {
    for (int segment = task.segments.first; segment < task.segments.first + task.segments.count; ++segment) {
      Sums sums;
      const unsigned in_strip = static_cast<unsigned>(segment) % kCount;
      NO_UNROLL
      for (int slab = task.start_in_strip(in_strip); slab < task.start_in_strip(in_strip + 1); ++slab) {
        const auto use = [&](int tile, const Left& weights) {
          multiply_add_narrow<kType>(sums, weights, x, slab * kSlabColumns + tile * kTileSide);
        };
        const std::byte* bytes = ring.oldest();
        if constexpr (kQuantized) {
          SlabReader<kType>(format).for_each_tile(bytes, use);
        } else {
          UNROLL
          for (int tile = 0; tile < kSlabTiles; ++tile) {
            use(tile, load_packed_left(reinterpret_cast<const uint16_t*>(bytes) + tile * kTileNumbers));
          }
        }
        ring.replace_oldest(format.bytes);
      }
      UNROLL
      for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
        if (sum_column(i) == 0) a.segment_sums(task.part, segment)[sum_row(i)] = sums.at[i];
      }
    }
  };
  if constexpr (kQuantized) {
    specialize(task.format(a), walk);
  } else {
    walk(task.format(a));
  }
}

/// One of the block's outputs. Threads beyond those help with its later parts.
class OwnOutput {
 public:
  DEVICE explicit OwnOutput(const MoeArguments& a) : a_(a) {}

  DEVICE void load_residual() {
    if (a_.linear.residual != nullptr && first_part() == 0 && exists()) residual_ = a_.linear.residual[index()];
  }

  DEVICE void store_gated() const {
    if (first_part() == 0 && exists()) a_.linear.out.store(index(), result(0));
  }

  /// All the parts' results are worked out at once, and wait in the place of their first segments' sums.
  DEVICE void store_combined() const {
    NO_UNROLL
    for (int part = first_part(); part < a_.parts && exists(); part += kMoeThreads >> a_.column_bits) {
      *first_sum(part) = a_.has_factors ? result(part) : product(part);
    }
    sync_block();
    if (first_part() > 0 || !exists()) return;
    float sum = 0;
    UNROLL_BY(4)
    for (int part = 0; part < a_.parts; ++part) sum = fmaf(a_.ballot().share(part), *first_sum(part), sum);
    a_.linear.out.store(index(), sum + residual_);
  }

 private:
  DEVICE int first_part() const { return thread_index() >> a_.column_bits; }
  DEVICE unsigned column() const { return thread_index() & ((1 << a_.column_bits) - 1); }
  DEVICE int output() const { return block_x() * a_.strips * kTileSide + static_cast<int>(column()); }
  DEVICE bool exists() const {
    return static_cast<int>(column()) < a_.strips * kTileSide && output() < a_.linear.outputs;
  }
  DEVICE unsigned index() const {
    return (a_.combines ? block_z() : block_z() * a_.route.op.chosen + block_y()) * a_.linear.outputs + output();
  }

  DEVICE float* first_sum(int part) const {
    return a_.segment_sums(part, static_cast<int>(column() / kTileSide) * a_.segments) + column() % kTileSide;
  }

  DEVICE float product(int part) const {
    float sum = 0;
    UNROLL
    for (int segment = 0; segment < kSegments; ++segment) {
      if (segment < a_.segments) sum += first_sum(part)[segment * kTileSide];
    }
    return sum;
  }

  DEVICE Epilogue epilogue(int part) const {
    if (!a_.has_factors) return {1, 0, 1, 0};
    const OutputFactors factors = a_.linear.factors(a_.expert(part));
    const auto load = [&](const float* array, float if_null) { return array != nullptr ? array[output()] : if_null; };
    return {load(factors.scales, 1), load(factors.bias, 0), load(factors.up_scales, 1), load(factors.up_bias, 0)};
  }

  DEVICE float result(int part) const {
    const bool gated = a_.linear.up != nullptr;
    return epilogue(part)(a_.linear.gating, gated, product(part), gated ? product(1) : 0);
  }

  const MoeArguments& a_;
  float residual_ = 0;
};

/// block_z() counts rows, and in the first launch block_y() counts a row's choices.
template <DType kType, bool kQuantized>
SHARING_KERNEL(kMoeThreads, 2)
fused_moe(MoeArguments a) {
  using Ring = SlabRing<kQuantized ? kMaxSlabBytes : kPlainSlabBytes>;
  const int wave = same_in_wave(wave_index());
  LinearArguments own = a.linear;
  own.rows = a.combines ? a.route.op.chosen : 1;
  const size_t first_input = static_cast<size_t>(block_z() * own.rows) * own.inputs;
  own.in =
      static_cast<const std::byte*>(own.in) + first_input * size_of(own.norm.weight != nullptr ? DType::f32 : kType);
  const InputRows x(&shared_memory<std::byte>() + a.input_offset, own);
  if (!a.combines) {
    const RowPrologue<kMoeThreads> prologue(own.norm, own.inputs, false);
    a.input_is_passed_on ? fence_device() : await_inputs_and_pass_on();
    x.load(own, kType, prologue, shared_memory<NormPartials>());
  }
  const int tasks = wave < a.waves ? a.parts * a.runs : 0;
  Task<kQuantized ? kSegments : 1> task(a, wave, wave < tasks);
  if (a.input_is_passed_on) await_inputs_and_pass_on();
  a.ballot().choose();

  Ring ring = task.template start<Ring>(a);
  OwnOutput output(a);
  if (a.combines) {
    a.ballot().share_out();
    await_inputs_and_pass_on();
    output.load_residual();
    x.template copy_by_waves<kMoeThreads>(own);
  }
  NO_UNROLL
  for (int index = wave; index < tasks; index += a.waves) {
    if (index != wave) ring = (task = {a, index, true}).template start<Ring>(a);
    sum_segments<kType, kQuantized>(a, task, ring, {x.at(task.part, 0)});
  }
  sync_block();
  a.combines ? output.store_combined() : output.store_gated();
  if (a.combines && block_x() == 0) a.ballot().store();
}

/// One of the two launches.
struct Half {
  Half(const ExpertLinear& half, const Route& route, const Site& site, bool quantized, bool second)
      : inputs((*site.program)[half.projection.weight].columns),
        all_strips(divide_up((*site.program)[half.projection.weight].rows(), kTileSide)),
        input_rows(second ? route.chosen : 1) {
    a.combines = second;
    const int ballot_bytes = Ballot::bytes(route, given(route.logits) ? width_of(site, route.logits) : 0);
    a.rings_offset = round_up<int>(sizeof(NormPartials) + ballot_bytes, 128);
    a.parts = second ? route.chosen : given(half.up.weight) ? 2 : 1;
    a.segments = quantized ? kSegments : 1;
    blocks_to_a_row = route.chosen / input_rows;
    a.strips =
        std::min(divide_up(all_strips * blocks_to_a_row * site.bucket.rows, blocks_at_once(site)), kMostBlockStrips);
    a.ring_bytes = kRingStages * (quantized ? slab_pitch_of(site, linear_of(half)) : kPlainSlabBytes);
    a.column_bits = static_cast<int>(std::bit_width(a.strips * kTileSide - 1U));
    take_waves(std::min(kMoeThreads / site.device->wave_lanes, a.parts * a.strips * a.segments));
    while (a.waves > 1 && std::cmp_greater(shared_bytes(), site.device->shared_memory_bytes)) take_waves(a.waves / 2);
  }

  void take_waves(int waves) {
    a.waves = waves;
    a.runs = std::max(waves / a.parts, 1);
    a.sums_offset = a.rings_offset + waves * a.ring_bytes;
    a.input_offset = a.sums_offset + 4 * a.parts * a.strips * a.segments * kTileSide;
  }

  size_t shared_bytes() const { return a.input_offset + InputRows::bytes(input_rows, inputs); }

  MoeArguments a{};
  int inputs;
  int all_strips;
  int input_rows;
  int blocks_to_a_row;
};

template <bool kQuantized>
struct MoeKernel {
  static constexpr const Layout* kLayout = kQuantized ? &kSlabStrips : &kFragmentStrips;

  static bool accepts(const FusedMoe& op, const Site& site) { return serves(op, made_choice(op, site), site); }
  static bool accepts(const FusedRoutedMoe& op, const Site& site) {
    return site.bucket.rows <= kMaxNormedRows && serves(op.mixture, op.route, site);
  }

  static size_t scratch_bytes(const FusedMoe& op, const Site& site) {
    return sizeof(uint16_t) * site.bucket.rows * width_of(site, op.choices) * (*site.program)[op.down.weight].columns;
  }
  static size_t scratch_bytes(const FusedRoutedMoe& op, const Site& site) { return scratch_bytes(op.mixture, site); }

  static void launch(const FusedMoe& op, const GpuCall& call) { launch(op, made_choice(op, call), call); }
  static void launch(const FusedRoutedMoe& op, const GpuCall& call) { launch(op.mixture, op.route, call); }

 private:
  static Route made_choice(const FusedMoe& op, const Site& site) {
    return {.chosen = width_of(site, op.choices), .choices = op.choices, .shares = op.shares};
  }

  /// Each choice reads its own weights, so this pays only while few rows choose alike.
  static bool serves(const FusedMoe& op, const Route& route, const Site& site) {
    const auto fits = [&](const ExpertLinear& half, bool second) {
      return has_whole_chunks(site, half.projection.weight) && layout_for(site, linear_of(half)) == kLayout &&
             std::cmp_less_equal(Half(half, route, site, kQuantized, second).shared_bytes(),
                                 site.device->shared_memory_bytes);
    };
    const int rows_to_cover_experts = (*site.program)[op.down.weight].experts() / width_of(site, op.choices);
    return site.bucket.rows <= std::clamp(rows_to_cover_experts, kMaxNormedRows, kMostMoeRows) &&
           fits(op.first(), false) && fits(op.second(), true);
  }

  static void launch(const FusedMoe& op, const Route& route, const GpuCall& call) {
    Half first = prepare(op.first(), route, call, false);
    first.a.input_is_passed_on = given(route.logits) && is_passed_on(call, op.in);
    first.a.linear.in = call.address(op.in);
    first.a.linear.norm = arguments_of(call, op.norm);
    first.a.linear.out = {call.scratch, call.program->operand_type()};

    Half second = prepare(op.second(), route, call, true);
    second.a.linear.in = call.scratch;
    second.a.linear.residual = call.address<float>(op.residual);
    second.a.linear.out = destination(call, op.out);

    for (const Half& half : {first, second}) {
      const Grid grid{divide_up(half.all_strips, half.a.strips), half.blocks_to_a_row, call.rows};
      // The second launch's blocks must fit beside the first's, to fill their rings meanwhile.
      const bool spreads = !half.a.combines && grid.x * grid.y * grid.z <= call.device->units;
      call.stream->launch(is_bf16(call) ? fused_moe<DType::bf16, kQuantized> : fused_moe<DType::f16, kQuantized>,
                          {grid, kMoeThreads, std::max(half.shared_bytes(), spreads ? too_much_to_share(call) : 0)},
                          half.a);
    }
  }

  static Half prepare(const ExpertLinear& op, const Route& route, const GpuCall& call, bool second) {
    Half half(op, route, call, kQuantized, second);
    half.a.route = arguments_of(call, route);
    if constexpr (kQuantized) {
      const QuantizedArguments quantized = quantized_arguments_of(call, op);
      half.a.linear = quantized.linear;
      for (const int matrix : {0, 1}) half.a.formats[matrix] = quantized.bands[matrix].format;
    } else {
      half.a.linear = arguments_of(call, op);
      for (SlabFormat& format : half.a.formats) format.bytes = kPlainSlabBytes;
    }
    const auto& [scales, bias, up_scales, up_bias] = half.a.linear.first_factors;
    half.a.has_factors = scales != nullptr || bias != nullptr || up_scales != nullptr || up_bias != nullptr;
    return half;
  }
};

struct PlainMoeKernel : MoeKernel<false> {
  static constexpr std::string_view kName = FusedMoe::kName;
  static constexpr std::string_view kServes = "up to 16 rows that seldom choose alike, and fit in shared memory";
};

struct QuantizedMoeKernel : MoeKernel<true> {
  static constexpr std::string_view kName = "quantized_fused_moe";
  static constexpr std::string_view kServes =
      "quantised weights, and up to 16 rows that seldom choose alike, and fit in shared memory";
};

struct PlainRoutedKernel : MoeKernel<false> {
  static constexpr std::string_view kName = FusedRoutedMoe::kName;
  static constexpr std::string_view kServes = "1 or 2 rows that fit in shared memory";
  static constexpr std::array kContains{Route::kName, FusedMoe::kName};
};

struct QuantizedRoutedKernel : MoeKernel<true> {
  static constexpr std::string_view kName = "quantized_routed_moe";
  static constexpr std::string_view kServes = "quantised weights, and 1 or 2 rows that fit in shared memory";
  static constexpr std::array kContains{Route::kName, FusedMoe::kName, QuantizedMoeKernel::kName};
};

}  // namespace

std::vector<Port> fused_moe_ports() {
  return {gpu_port<FusedMoe, QuantizedMoeKernel>(), gpu_port<FusedMoe, PlainMoeKernel>(),
          gpu_port<FusedRoutedMoe, QuantizedRoutedKernel>(), gpu_port<FusedRoutedMoe, PlainRoutedKernel>()};
}

}  // namespace lanefold::gpu
