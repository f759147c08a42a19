// A mixture of experts for a few rows, in two launches of one kernel.
//
// A block takes a few strips of several matrices, its parts. In the first launch those are the gate and the up of one
// choice, which it multiplies. In the second they are the downs of all of a row's choices, which it combines. A wave
// streams a run of one part's segments, and sums them as the kernels for many rows do, so the bits are the grouped
// product's.
//
// Which weights to read is not known until the router has ended. So the first launch can bring in only its input early,
// and the second only its weights.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/route.h"
#include "backends/gpu/kernels/slab_ring.h"

namespace lanefold::gpu {
namespace {

constexpr int kMoeThreads = kNormAdders;
constexpr int kMostMoeRows = 16;
constexpr int kMostBlockStrips = 8;
constexpr int kPlainSlabBytes = sizeof(uint16_t) * kTileSide * kSlabColumns;

struct MoeArguments {
  LinearArguments linear;
  SlabFormat formats[2];  // of its two matrices; only the size, if they are not quantised
  const int* choices;
  const float* shares;  // null in the first launch
  int chosen;
  int parts;
  int strips;    // of a block
  int segments;  // of a strip
  int waves;     // that multiply
  int runs;      // that a part's segments are cut into
  int ring_bytes;
  bool input_is_passed_on;

  LANEFOLD_PORTABLE bool combines() const { return shares != nullptr; }
  DEVICE int expert(int part) const { return choices[combines() ? block_y() * chosen + part : block_y()]; }

  // In shared memory: the norm's partial sums, the rings, the segments' sums, the shares and the input.
  LANEFOLD_PORTABLE int ring_offset(int wave) const { return sizeof(NormPartials) + wave * ring_bytes; }
  LANEFOLD_PORTABLE int sum_count() const { return parts * strips * segments * kTileSide; }
  LANEFOLD_PORTABLE int input_offset() const { return ring_offset(waves) + 4 * (sum_count() + round_up(parts, 4)); }
  DEVICE float* sums() const { return reinterpret_cast<float*>(&shared_memory<std::byte>() + ring_offset(waves)); }
  DEVICE float* segment_sums(int part, int segment) const {
    return sums() + (part * strips * segments + segment) * kTileSide;
  }
  DEVICE float* own_shares() const { return sums() + sum_count(); }
};

/// One run of one part's segments, which count through the block's strips.
struct Task {
  DEVICE Task(const MoeArguments& a, int index, bool exists)
      : part(index % a.parts), slabs(a.linear.depth() / kSlabColumns) {
    const int strips = std::min(a.strips, divide_up(a.linear.outputs, kTileSide) - block_x() * a.strips);
    segments = exists ? Runs::of({0, strips * a.segments}, a.runs).at(index / a.parts) : Run{};
    const bool is_up = !a.combines() && part == 1;
    format = is_up ? a.formats[1] : a.formats[0];
    first = reinterpret_cast<const std::byte*>(a.linear.matrix(is_up, a.expert(part))) +
            static_cast<size_t>(block_x() * a.strips) * slabs * format.bytes;
  }

  template <int kSegmentCount>
  DEVICE int start_in_strip(int segment) const {
    return std::min(segment * divide_up(slabs, kSegmentCount), slabs);
  }

  template <int kSegmentCount, class Ring>
  DEVICE Ring start(std::byte* memory) const {
    const auto slab_of = [&](int segment) {
      return segment / kSegmentCount * slabs + start_in_strip<kSegmentCount>(segment % kSegmentCount);
    };
    const int begin = slab_of(segments.first);
    return Ring(memory, first + begin * format.bytes, slab_of(segments.first + segments.count) - begin, format.bytes,
                true);
  }

  int part;
  int slabs;  // of a strip
  Run segments;
  SlabFormat format;
  const std::byte* first;  // of the block's first strip
};

/// A fragment whose rows are all one input.
struct RepeatedRow {
  const uint16_t* numbers;

  DEVICE const uint16_t* at(int /*row*/, int column) const { return numbers + column; }
};

template <DType kType, bool kQuantized, class Ring>
DEVICE void sum_segments(const MoeArguments& a, const Task& task, Ring& ring, RepeatedRow x) {
  constexpr int kCount = kQuantized ? kSegments : 1;
  const auto walk = [&](const SlabFormat format) INLINED {
    for (int segment = task.segments.first; segment < task.segments.first + task.segments.count; ++segment) {
      Sums sums;
      NO_UNROLL
      for (int slab = task.start_in_strip<kCount>(segment % kCount);
           slab < task.start_in_strip<kCount>(segment % kCount + 1); ++slab) {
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
    specialize(task.format, walk);
  } else {
    walk(task.format);
  }
}

/// The block's outputs, with a thread for each.
struct OwnOutput {
  DEVICE OwnOutput(const MoeArguments& a, int own_column)
      : column(own_column),
        output(block_x() * a.strips * kTileSide + column),
        index(static_cast<size_t>(block_y()) * a.linear.outputs + output),
        exists(column < a.strips * kTileSide && output < a.linear.outputs) {}

  DEVICE float* first_sum(const MoeArguments& a, int part) const {
    return a.segment_sums(part, column / kTileSide * a.segments) + column % kTileSide;
  }

  DEVICE float product(const MoeArguments& a, int part) const {
    float sum = 0;
    UNROLL
    for (int segment = 0; segment < kSegments; ++segment) {
      if (segment < a.segments) sum += first_sum(a, part)[segment * kTileSide];
    }
    return sum;
  }

  DEVICE float result(const MoeArguments& a, int part) const {
    const LinearArguments& linear = a.linear;
    const bool gated = linear.up != nullptr;
    const OutputFactors factors = linear.factors(a.expert(part));
    const auto load = [&](const float* array, float if_null) { return array != nullptr ? array[output] : if_null; };
    return Epilogue{load(factors.scales, 1), load(factors.bias, 0), load(factors.up_scales, 1),
                    load(factors.up_bias, 0)}(linear.gating, gated, product(a, part), gated ? product(a, 1) : 0);
  }

  int column;
  int output;
  size_t index;
  bool exists;
};

/// All the parts' results are worked out at once, and wait in the place of their first segments' sums.
DEVICE void finish_outputs(const MoeArguments& a) {
  const LinearArguments& linear = a.linear;
  constexpr int kColumns = kMostBlockStrips * kTileSide;
  const int columns = a.strips == 1 ? kTileSide : kColumns;
  const OwnOutput own(a, thread_index() & (columns - 1));
  const bool stores = own.exists && thread_index() < columns;
  const float residual = stores && linear.residual != nullptr ? linear.residual[own.index] : 0;
  // The last waves take these, since theirs are the shorter runs.
  for (int part = kMoeThreads - 1 - thread_index(); a.combines() && part < a.parts; part += kMoeThreads) {
    a.own_shares()[part] = a.shares[block_y() * a.chosen + part];
  }
  sync_block();
  NO_UNROLL
  for (int part = thread_index() / columns; own.exists && part < (a.combines() ? a.parts : 1);
       part += kMoeThreads / columns) {
    *own.first_sum(a, part) = own.result(a, part);
  }
  sync_block();
  if (!stores) return;
  if (!a.combines()) return linear.out.store(own.index, *own.first_sum(a, 0));
  float sum = 0;
  UNROLL_BY(4)
  for (int part = 0; part < a.parts; ++part) sum = fmaf(a.own_shares()[part], *own.first_sum(a, part), sum);
  linear.out.store(own.index, sum + residual);
}

/// block_y() counts choices through the rows in the first launch, and rows in the second.
template <DType kType, bool kQuantized>
SHARING_KERNEL(kMoeThreads, 2)
fused_moe(MoeArguments a) {
  constexpr int kCount = kQuantized ? kSegments : 1;
  using Ring = SlabRing<kQuantized ? kMaxSlabBytes : kPlainSlabBytes>;
  const RowPrologue<kMoeThreads> prologue(a.linear.norm, a.linear.inputs, false);
  std::byte* const memory = &shared_memory<std::byte>();
  const int wave = same_in_wave(wave_index());
  LinearArguments own = a.linear;
  own.rows = a.combines() ? a.chosen : 1;
  const size_t first_input =
      static_cast<size_t>(a.combines() ? block_y() * a.chosen : block_y() / a.chosen) * own.inputs;
  own.in = static_cast<const std::byte*>(own.in) + first_input * size_of(prologue.does_anything() ? DType::f32 : kType);
  const InputRows x(memory + a.input_offset(), own);
  const bool early = a.combines() || a.input_is_passed_on;
  early ? fence_device() : await_inputs_and_pass_on();
  if (!a.combines()) x.load(own, kType, prologue, shared_memory<NormPartials>());
  if (!a.combines() && early) await_inputs_and_pass_on();

  const auto start = [&](const Task& task) { return task.start<kCount, Ring>(memory + a.ring_offset(wave_index())); };
  const int tasks = wave < a.waves ? a.parts * a.runs : 0;
  Task task(a, wave, wave < tasks);
  Ring ring = start(task);
  if (a.combines()) {
    await_inputs();
    x.load(own, kType, prologue, shared_memory<NormPartials>());
  }
  NO_UNROLL
  for (int index = wave; index < tasks; index += a.waves) {
    if (index != wave) ring = start(task = Task(a, index, true));
    sum_segments<kType, kQuantized>(a, task, ring, {x.at(task.part, 0)});
  }
  finish_outputs(a);
}

/// One of the two launches.
struct Half {
  Half(const ExpertLinear& half, const Site& site, bool quantized, bool second)
      : inputs((*site.program)[half.projection.weight].columns),
        all_strips(divide_up((*site.program)[half.projection.weight].rows(), kTileSide)),
        input_rows(second ? width_of(site, half.choices) : 1) {
    a.chosen = width_of(site, half.choices);
    a.parts = second ? a.chosen : given(half.up.weight) ? 2 : 1;
    a.segments = quantized ? kSegments : 1;
    blocks_to_a_row = a.chosen / input_rows;
    a.strips =
        std::min(divide_up(all_strips * blocks_to_a_row * site.bucket.rows, blocks_at_once(site)), kMostBlockStrips);
    a.ring_bytes = kRingStages * (quantized ? slab_pitch_of(site, linear_of(half)) : kPlainSlabBytes);
    a.waves = std::min(kMoeThreads / site.device->wave_lanes, a.parts * a.strips * a.segments);
    while (a.waves > 1 && std::cmp_greater(shared_bytes(), site.device->shared_memory_bytes)) a.waves /= 2;
    a.runs = std::max(a.waves / a.parts, 1);
  }

  size_t shared_bytes() const { return a.input_offset() + InputRows::bytes(input_rows, inputs); }

  MoeArguments a{};
  int inputs;
  int all_strips;
  int input_rows;
  int blocks_to_a_row;
};

template <bool kQuantized>
struct MoeKernel {
  static constexpr const Layout* kLayout = kQuantized ? &kSlabStrips : &kFragmentStrips;

  /// Each choice reads its own weights, so this pays only while few rows choose alike.
  static bool accepts(const FusedMoe& op, const Site& site) {
    const auto serves = [&](const ExpertLinear& half, bool second) {
      return has_whole_chunks(site, half.projection.weight) && layout_for(site, linear_of(half)) == kLayout &&
             std::cmp_less_equal(Half(half, site, kQuantized, second).shared_bytes(), site.device->shared_memory_bytes);
    };
    const int rows_to_cover_experts = (*site.program)[op.down.weight].experts() / width_of(site, op.choices);
    return site.bucket.rows <= std::clamp(rows_to_cover_experts, kMaxNormedRows, kMostMoeRows) &&
           serves(op.first(), false) && serves(op.second(), true);
  }

  static size_t scratch_bytes(const FusedMoe& op, const Site& site) {
    return sizeof(uint16_t) * site.bucket.rows * width_of(site, op.choices) * (*site.program)[op.down.weight].columns;
  }

  static void launch(const FusedMoe& op, const GpuCall& call) {
    Half first = prepare(op.first(), call, false);
    first.a.input_is_passed_on = is_passed_on(call, op.in);
    first.a.linear.in = call.address(op.in);
    first.a.linear.norm = arguments_of(call, op.norm);
    first.a.linear.out = {call.scratch, call.program->operand_type()};

    Half second = prepare(op.second(), call, true);
    second.a.linear.in = call.scratch;
    second.a.linear.residual = call.address<float>(op.residual);
    second.a.linear.out = destination(call, op.out);
    second.a.shares = call.address<float>(op.shares);

    for (const Half& half : {first, second}) {
      const Grid grid{divide_up(half.all_strips, half.a.strips), call.rows * half.blocks_to_a_row};
      // The second launch's blocks must fit beside the first's, to fill their rings meanwhile.
      const bool spreads = !half.a.combines() && grid.x * grid.y <= call.device->units;
      call.stream->launch(is_bf16(call) ? fused_moe<DType::bf16, kQuantized> : fused_moe<DType::f16, kQuantized>,
                          {grid, kMoeThreads, std::max(half.shared_bytes(), spreads ? too_much_to_share(call) : 0)},
                          half.a);
    }
  }

 private:
  static Half prepare(const ExpertLinear& op, const GpuCall& call, bool second) {
    Half half(op, call, kQuantized, second);
    half.a.choices = call.address<int>(op.choices);
    if constexpr (kQuantized) {
      const QuantizedArguments quantized = quantized_arguments_of(call, op);
      half.a.linear = quantized.linear;
      for (const int matrix : {0, 1}) half.a.formats[matrix] = quantized.bands[matrix].format;
    } else {
      half.a.linear = arguments_of(call, op);
      for (SlabFormat& format : half.a.formats) format.bytes = kPlainSlabBytes;
    }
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

}  // namespace

std::vector<Port> fused_moe_ports() {
  return {gpu_port<FusedMoe, QuantizedMoeKernel>(), gpu_port<FusedMoe, PlainMoeKernel>()};
}

}  // namespace lanefold::gpu
