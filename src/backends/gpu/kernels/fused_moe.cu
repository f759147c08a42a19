// A mixture of experts for a few rows, in two launches. The first multiplies each choice's gate and up, and the second
// combines the downs.
//
// Which weights to read is not known until the router has ended. So the first launch can bring in only its input early,
// and the second only its weights. For one or two rows, every block of the first chooses the experts for itself.

#include <bit>

#include "backends/gpu/kernels/expert_task.h"
#include "backends/gpu/kernels/passing_on.h"

namespace lanefold::gpu {
namespace {

constexpr int kMoeThreads = kNormAdders;
static_assert(kMoeThreads == kRouteThreads);
constexpr int kMostMoeRows = 16;
constexpr int kMostBlockStrips = 8;

/// One of the block's outputs. Threads beyond those help with its later parts.
template <class Task>
class OwnOutput {
 public:
  /// Made before the inputs come.
  DEVICE OwnOutput(const MoeArguments& a, int row) : a_(a) {
    const bool exists = static_cast<int>(column()) < a.strips * kTileSide && output() < a.linear.outputs;
    first_part_ = settled(exists ? thread_index() >> a.column_bits : a.parts);
    index_ = settled(row * a.linear.outputs + output());
    place_ = settled(static_cast<int>(column() / kTileSide * Task::kStripSegments * kTileSide + column() % kTileSide));
  }

  DEVICE void load_residual() {
    if (a_.linear.residual != nullptr && first_part_ == 0) residual_ = a_.linear.residual[index_];
  }

  DEVICE void store_gated() const {
    if (first_part_ == 0) a_.linear.out.store(index_, result(0));
  }

  /// All the parts' results are worked out at once, and wait in the place of their first segments' sums.
  template <bool kHasFactors>
  DEVICE void store_combined() const {
    NO_UNROLL
    for (int part = first_part_; part < a_.parts; part += kMoeThreads >> a_.column_bits) {
      *first_sum(part) = kHasFactors ? result(part) : product(part);
    }
    sync_block();
    if (first_part_ > 0) return;
    float sum = 0;
    UNROLL_BY(4)
    for (int part = 0; part < a_.parts; ++part) sum = fmaf(a_.ballot().share(part), *first_sum(part), sum);
    a_.linear.out.store(index_, sum + residual_);
  }

 private:
  DEVICE unsigned column() const { return thread_index() & ((1 << a_.column_bits) - 1); }
  DEVICE int output() const { return block_x() * a_.strips * kTileSide + static_cast<int>(column()); }
  DEVICE float* first_sum(int part) const { return &shared_memory<float>() + Task::sums_of(a_, part) + place_; }

  DEVICE float product(int part) const {
    float sum = 0;
    UNROLL
    for (int segment = 0; segment < Task::kStripSegments; ++segment) sum += first_sum(part)[segment * kTileSide];
    return sum;
  }

  DEVICE Epilogue epilogue(int part) const {
    if (!a_.has_factors) return {1, 0, 1, 0};
    const OutputFactors factors = a_.linear.factors(Task::expert_of(a_, part));
    const auto load = [&](const float* array, float if_null) { return array != nullptr ? array[output()] : if_null; };
    return {load(factors.scales, 1), load(factors.bias, 0), load(factors.up_scales, 1), load(factors.up_bias, 0)};
  }

  DEVICE float result(int part) const {
    const bool gated = a_.linear.up != nullptr;
    return epilogue(part)(a_.linear.gating, gated, product(part), gated ? product(1) : 0);
  }

  const MoeArguments& a_;
  int first_part_;  // past the last if there is no such output
  int index_;
  int place_;  // among a part's sums
  float residual_ = 0;
};

/// The linear of the block's row of the step, which has `rows` inputs of `type`.
DEVICE LinearArguments own_linear(const MoeArguments& a, int rows, DType type) {
  LinearArguments own = a.linear;
  own.rows = rows;
  own.in = static_cast<const std::byte*>(own.in) + block_z() * rows * own.inputs * static_cast<int>(size_of(type));
  return own;
}

/// block_z() counts rows, and block_y() a row's choices.
template <DType kType, Formats kFormats>
SHARING_KERNEL(kMoeThreads, 2)
gate_experts(MoeArguments a) {
  using Task = ExpertTask<kType, kFormats, MoeHalf::gated>;
  const LinearArguments own = own_linear(a, 1, a.linear.norm.weight != nullptr ? DType::f32 : kType);
  const InputRows x(&shared_memory<std::byte>() + a.input_offset, own);
  const RowPrologue<kMoeThreads> prologue(own.norm, own.inputs, false);
  Task task(a, same_in_wave(wave_index()));
  const OwnOutput<Task> output(a, block_z() * a.route.op.chosen + block_y());

  a.input_is_passed_on ? fence_device() : await_inputs_alone();
  x.load(own, kType, prologue, shared_memory<NormPartials>());
  await_inputs_alone();
  a.ballot().choose();
  auto ring = task.start(a, true);
  // One wave speaks for the block, so the second launch finds the choices when it starts.
  if (thread_index() >= kMoeThreads - kWaveLanes) {
    if (block_x() == 0 && block_y() == 0) {
      a.ballot().publish();
      fence_device();
      sync_wave();
    }
    let_next_start();
  }
  task.run(a, ring, x);
  sync_block();
  output.store_gated();
}

template <DType kType, Formats kFormats>
SHARING_KERNEL(kMoeThreads, 2)
combine_experts(MoeArguments a) {
  using Task = ExpertTask<kType, kFormats, MoeHalf::combined>;
  const LinearArguments own = own_linear(a, a.route.op.chosen, kType);
  const InputRows x(&shared_memory<std::byte>() + a.input_offset, own);
  Task task(a, same_in_wave(wave_index()));
  OwnOutput<Task> output(a, block_z());
  a.ballot().recall();
  auto ring = task.start(a, false);

  await_inputs_alone();
  let_next_start();  // any sooner, the next kernel's weights would hold up these
  x.template copy_by_waves<kMoeThreads>(own);
  output.load_residual();
  x.await_rows();
  task.run(a, ring, x);
  sync_block();
  a.has_factors ? output.template store_combined<true>() : output.template store_combined<false>();
}

/// One of the two launches.
struct Half {
  Half(const ExpertLinear& half, const Route& route, const Site& site, bool quantized, bool second)
      : inputs((*site.program)[half.projection.weight].columns),
        all_strips(divide_up((*site.program)[half.projection.weight].rows(), kTileSide)),
        input_rows(second ? route.chosen : 1),
        segments(segments_in_strip(quantized)) {
    const int ballot_bytes = Ballot::bytes(route, given(route.logits) ? width_of(site, route.logits) : 0);
    a.rings_offset = round_up<int>(sizeof(NormPartials) + ballot_bytes, 128);
    a.parts = second ? route.chosen : given(half.up.weight) ? 2 : 1;
    blocks_to_a_row = route.chosen / input_rows;
    a.strips =
        std::min(divide_up(all_strips * blocks_to_a_row * site.bucket.rows, blocks_at_once(site)), kMostBlockStrips);
    a.ring_bytes = kRingStages * (quantized ? slab_pitch_of(site, linear_of(half)) : kPlainSlabBytes);
    a.all_segments = all_strips * segments;
    a.slabs = divide_up(inputs, kSlabColumns);
    a.segment_slabs = divide_up(a.slabs, segments);
    a.column_bits = static_cast<int>(std::bit_width(a.strips * kTileSide - 1U));
    take_waves(std::min(kMoeThreads / site.device->wave_lanes, a.parts * a.strips * segments));
    const int least_waves = second ? 1 : a.parts;
    while (a.waves / 2 >= least_waves && std::cmp_greater(shared_bytes(), site.device->shared_memory_bytes))
      take_waves(a.waves / 2);
  }

  void take_waves(int waves) {
    a.waves = waves;
    const int runs = std::max(waves / a.parts, 1);
    a.runs = Runs::of({0, a.strips * segments}, runs);
    a.tasks = runs * a.parts;
    a.sums_offset = a.rings_offset + waves * a.ring_bytes;
    a.input_offset = a.sums_offset + 4 * a.parts * a.strips * segments * kTileSide;
  }

  size_t shared_bytes() const { return a.input_offset + InputRows::bytes(input_rows, inputs); }
  LaunchShape shape(int rows) const {
    return {{divide_up(all_strips, a.strips), blocks_to_a_row, rows}, kMoeThreads, shared_bytes()};
  }

  MoeArguments a{};
  int inputs;
  int all_strips;
  int input_rows;
  int segments;  // of a strip
  int blocks_to_a_row;
  bool has_common_formats = false;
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

    // The second launch's blocks must fit beside the first's, to fill their rings meanwhile.
    LaunchShape spread = first.shape(call.rows);
    if (spread.blocks.x * spread.blocks.y * spread.blocks.z <= call.device->units)
      spread.shared_bytes = std::max(spread.shared_bytes, too_much_to_share(call));
    call.stream->launch(kernel_for<MoeHalf::gated>(first, call), spread, first.a);
    call.stream->launch(kernel_for<MoeHalf::combined>(second, call), second.shape(call.rows), second.a);
  }

  template <MoeHalf kHalf>
  static auto kernel_for(const Half& half, const Site& site) {
    const auto reading = [&]<Formats kFormats> {
      if constexpr (kHalf == MoeHalf::gated) {
        return is_bf16(site) ? gate_experts<DType::bf16, kFormats> : gate_experts<DType::f16, kFormats>;
      } else {
        return is_bf16(site) ? combine_experts<DType::bf16, kFormats> : combine_experts<DType::f16, kFormats>;
      }
    };
    if constexpr (kQuantized) {
      return half.has_common_formats ? reading.template operator()<Formats::common>()
                                     : reading.template operator()<Formats::any>();
    } else {
      return reading.template operator()<Formats::plain>();
    }
  }

  static Half prepare(const ExpertLinear& op, const Route& route, const GpuCall& call, bool second) {
    Half half(op, route, call, kQuantized, second);
    half.a.route = arguments_of(call, route);
    if constexpr (kQuantized) {
      const QuantizedArguments quantized = quantized_arguments_of(call, op);
      half.a.linear = quantized.linear;
      half.has_common_formats = has_common_formats(quantized);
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
