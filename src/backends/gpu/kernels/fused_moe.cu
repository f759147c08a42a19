// A mixture of experts for a few rows, in two launches of one kernel.
//
// A block takes a few strips of several matrices, its parts. In the first launch those are the gate and the up of one
// choice, which it multiplies. In the second they are the downs of all of a row's choices, which it combines. Waves
// take the strips' segments in turn, and sum them as the kernels for many rows do, so the bits are the grouped
// product's.
//
// Which weights to read is not known until the router has ended, so nothing can be fetched early. Instead every wave
// asks the cache for the start of all its segments at once.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {
namespace {

constexpr int kMoeThreads = kNormAdders;
constexpr int kMostMoeRows = 16;
constexpr int kMostBlockStrips = 8;
constexpr int kSlabsAhead = 4;
constexpr int kPrefetchBytes = 64;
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

  LANEFOLD_PORTABLE bool combines() const { return shares != nullptr; }
  LANEFOLD_PORTABLE int tasks() const { return strips * parts * segments; }
  /// In shared memory, after the norm's partial sums and the tasks' sums.
  LANEFOLD_PORTABLE size_t input_offset() const { return sizeof(NormPartials) + sizeof(float) * tasks() * kTileSide; }
  DEVICE int expert(int part) const { return choices[combines() ? block_y() * chosen + part : block_y()]; }
};

/// One segment of one strip of one part.
struct Task {
  DEVICE Task(const MoeArguments& a, int index) : part(index / a.segments % a.parts) {
    const LinearArguments& linear = a.linear;
    const int strip = block_x() * a.strips + index / a.segments / a.parts;
    const int slabs = linear.depth() / kSlabColumns;
    const bool is_up = !a.combines() && part == 1;
    format = is_up ? a.formats[1] : a.formats[0];
    begin = index % a.segments * divide_up(slabs, a.segments);
    end = strip * kTileSide < linear.outputs ? std::min(begin + divide_up(slabs, a.segments), slabs) : begin;
    first = reinterpret_cast<const std::byte*>(linear.matrix(is_up, a.expert(part))) +
            static_cast<size_t>(strip) * slabs * format.bytes;
  }

  DEVICE void prefetch_slabs(int from, int count) const {
    const int last = std::min(from + count, end) * format.bytes;
    NO_UNROLL
    for (int i = from * format.bytes + lane_index() * kPrefetchBytes; i < last; i += kWaveLanes * kPrefetchBytes) {
      prefetch(first + i);
    }
  }

  int part;
  SlabFormat format;
  int begin;
  int end;
  const std::byte* first;  // of the strip
};

/// A fragment whose rows are all one input.
struct RepeatedRow {
  const uint16_t* numbers;

  DEVICE const uint16_t* at(int /*row*/, int column) const { return numbers + column; }
};

template <DType kType, bool kQuantized>
DEVICE Sums sum_segment(const Task& task, RepeatedRow x) {
  Sums sums;
  const auto walk = [&](const SlabFormat format) INLINED {
    NO_UNROLL
    for (int slab = task.begin; slab < task.end; ++slab) {
      const auto use = [&](int tile, const Left& weights) {
        multiply_add_narrow<kType>(sums, weights, x, slab * kSlabColumns + tile * kTileSide);
      };
      const std::byte* bytes = task.first + slab * format.bytes;
      task.prefetch_slabs(slab + kSlabsAhead, 1);
      if constexpr (kQuantized) {
        SlabReader<kType>(format).for_each_tile(bytes, use);
      } else {
        UNROLL
        for (int tile = 0; tile < kSlabTiles; ++tile) {
          use(tile, load_packed_left(reinterpret_cast<const uint16_t*>(bytes) + tile * kTileNumbers));
        }
      }
    }
  };
  if constexpr (kQuantized) {
    specialize(task.format, walk);
  } else {
    walk(task.format);
  }
  return sums;
}

/// A thread for each of the block's outputs.
DEVICE void finish_outputs(const MoeArguments& a, const float* sums) {
  const LinearArguments& linear = a.linear;
  const int output = block_x() * a.strips * kTileSide + thread_index();
  if (thread_index() >= a.strips * kTileSide || output >= linear.outputs) return;
  const auto total = [&](int part) {
    const int first_task = (thread_index() / kTileSide * a.parts + part) * a.segments;
    float sum = 0;
    for (int segment = 0; segment < a.segments; ++segment) {
      sum += sums[(first_task + segment) * kTileSide + thread_index() % kTileSide];
    }
    return sum;
  };
  const auto result = [&](int part, float up) {
    const OutputFactors factors = linear.factors(a.expert(part));
    const auto load = [&](const float* array, float if_null) { return array != nullptr ? array[output] : if_null; };
    return Epilogue{load(factors.scales, 1), load(factors.bias, 0), load(factors.up_scales, 1),
                    load(factors.up_bias, 0)}(linear, total(part), up);
  };
  const size_t index = static_cast<size_t>(block_y()) * linear.outputs + output;
  if (!a.combines()) return linear.out.store(index, result(0, a.parts > 1 ? total(1) : 0));
  const float residual = linear.residual != nullptr ? linear.residual[index] : 0;
  float sum = 0;
  UNROLL_BY(4)
  for (int part = 0; part < a.parts; ++part) sum = fmaf(a.shares[block_y() * a.chosen + part], result(part, 0), sum);
  linear.out.store(index, sum + residual);
}

/// block_y() counts choices through the rows in the first launch, and rows in the second.
template <DType kType, bool kQuantized>
SHARING_KERNEL(kMoeThreads, 2)
fused_moe(MoeArguments a) {
  constexpr int kWaves = kMoeThreads / kWaveLanes;
  const RowPrologue<kMoeThreads> prologue(a.linear.norm, a.linear.inputs, false);
  std::byte* const memory = &shared_memory<std::byte>();
  auto* const block_sums = reinterpret_cast<float*>(memory + sizeof(NormPartials));
  const int wave = same_in_wave(wave_index());
  await_inputs();
  NO_UNROLL
  for (int index = wave; index < a.tasks(); index += kWaves) {
    const Task task(a, index);
    task.prefetch_slabs(task.begin, kSlabsAhead);
  }

  LinearArguments own = a.linear;
  own.rows = a.combines() ? a.chosen : 1;
  const size_t first_input =
      static_cast<size_t>(a.combines() ? block_y() * a.chosen : block_y() / a.chosen) * own.inputs;
  own.in = static_cast<const std::byte*>(own.in) + first_input * size_of(prologue.does_anything() ? DType::f32 : kType);
  const InputRows x(memory + a.input_offset(), own);
  x.load(own, kType, prologue, shared_memory<NormPartials>());

  NO_UNROLL
  for (int index = wave; index < a.tasks(); index += kWaves) {
    const Task task(a, index);
    const Sums sums = sum_segment<kType, kQuantized>(task, {x.at(task.part, 0)});
    UNROLL
    for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
      if (sum_column(i) == 0) block_sums[index * kTileSide + sum_row(i)] = sums.at[i];
    }
  }
  sync_block();
  finish_outputs(a, block_sums);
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
    // Enough strips to give each wave a task, unless that would leave multiprocessors idle.
    const int to_fill_block = divide_up(kMoeThreads / site.device->wave_lanes, a.parts * a.segments);
    const int to_fill_device = divide_up(all_strips * blocks_to_a_row * site.bucket.rows, site.device->units);
    a.strips = std::min({to_fill_block, to_fill_device, kMostBlockStrips});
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
      call.stream->launch(is_bf16(call) ? fused_moe<DType::bf16, kQuantized> : fused_moe<DType::f16, kQuantized>,
                          {grid, kMoeThreads, half.shared_bytes()}, half.a);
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
