// Products with matrices of plain numbers, for any number of rows.
//
// An output is the sum of its segments in order, and a segment the sum of its products in order. Tiles, blocks and
// threads only decide who computes it.

#include <hwy/cache_control.h>

#include <bit>

#include "backends/cpu/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/epilogue-inl.h"
#include "backends/cpu/kernels/prefetch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

constexpr int kSegment = LinearScratch::kSegment;
constexpr int kSegmentStride = LinearScratch::kSegmentStride;
constexpr int kBlockOutputs = LinearScratch::kBlockOutputs;

/// A full tile is two vectors wide, so that each widened weight serves as many rows as fit.
constexpr int kTileRows = kTileSums / 2;

/// How far ahead of a product that streams its weights they are requested from memory, in bytes.
constexpr size_t kStreamAhead = 4096;

// A format adds one step of a panel to a tile: kInputs inputs, which are kWords words of each row of `x`.

template <class Stored>
struct Widened {
  static constexpr int kInputs = 1;
  static constexpr int kWords = 1;
  static constexpr size_t kOutputBytes = sizeof(Stored);

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return load_as<Stored>(weights + v * kLanes * kOutputBytes); });
  }
};

constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kBf16Pairs;

struct WidenedBf16 {
  static constexpr int kInputs = 2;
  static constexpr int kWords = 2;
  static constexpr size_t kOutputBytes = 4;

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    const auto pairs = [&](int v) HWY_ATTR {
      return hn::BitCast(kBf16Pairs, load_as<float>(weights + v * kLanes * kOutputBytes));
    };
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return hn::PromoteEvenTo(kFloats, pairs(v)); });
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride + 1]; },
             [&](int v) HWY_ATTR { return hn::PromoteOddTo(kFloats, pairs(v)); });
  }
};

/// Only for instruction sets that have the dot, which uses one sum where Highway's emulation needs two.
struct DottedBf16 {
  static constexpr int kInputs = 2;
  static constexpr int kWords = 1;
  static constexpr size_t kOutputBytes = 4;

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return load_as<float>(weights + v * kLanes * kOutputBytes); },
             [](Floats a, Floats b, Floats sum) HWY_ATTR {
               Floats unused = splat(0);
               return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kBf16Pairs, a), hn::BitCast(kBf16Pairs, b),
                                                    sum, unused);
             });
  }
};

/// One segment of one panel, for one tile's rows.
struct TileWork {
  const float* x;
  const std::byte* weights;
  int inputs;
  float* totals;
  bool starts_totals;
  const std::byte* wanted_next;  // as many bytes as the weights take are prefetched from here
};

template <class Format, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const TileWork& work) {
  constexpr int kVectors = std::min<int>(kPanelOutputs / kLanes, std::bit_floor(unsigned{kTileSums / kRows}));
  constexpr size_t kStepBytes = kPanelOutputs * Format::kOutputBytes;
  const size_t steps = divide_up(work.inputs, Format::kInputs);
  for (int first = 0; first < kPanelOutputs; first += kVectors * kLanes) {
    Tile<kRows, kVectors> tile;
    const std::byte* weights = work.weights + first * Format::kOutputBytes;
    for (size_t step = 0; step < steps; ++step) {
      for (size_t line = 0; line < kStepBytes; line += kCacheLine) {
        if constexpr (kRows <= kTileRows / 2) {
          prefetch_line_ahead(work.weights + step * kStepBytes + line);  // so few rows wait for memory
        } else {
          hwy::Prefetch(work.wanted_next + step * kStepBytes + line);
        }
      }
      Format::step(tile, work.x + step * Format::kWords, weights + step * kStepBytes);
    }
    float* totals = work.totals + first;
    if (!work.starts_totals) {
      tile.for_each([&](int r, int v, Floats& sum)
                        HWY_ATTR { sum += hn::Load(kFloats, totals + r * kBlockOutputs + v * kLanes); });
    }
    tile.store(totals, kBlockOutputs);
  }
}

using TileKernel = void (*)(const TileWork&);
using TileKernels = std::array<TileKernel, kTileRows>;  // by the number of rows, less one

template <class Format>
constexpr TileKernels kTileKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return TileKernels{multiply_tile<Format, kIndex + 1>...};
}(std::make_integer_sequence<int, kTileRows>());

/// One thread's part in one linear.
class PanelMultiplier {
 public:
  PanelMultiplier(const Product& op, const CpuCall& call)
      : op_(op),
        call_(call),
        scratch_(scratch_of<LinearScratch>(op, call)),
        shape_{call.matrix(op.projection.weight).type, op.inputs} {
    scratch_.order.sort(op, call);
    if (shape_.type == DType::f32) kernels_ = &kTileKernels<Widened<float>>;
    if (shape_.type == DType::bf16) kernels_ = &kTileKernels<WidenedBf16>;
    if constexpr (HWY_NATIVE_DOT_BF16) {
      if (shape_.type == DType::bf16 && call.program->operand_type() == DType::bf16) {
        kernels_ = &kTileKernels<DottedBf16>;
        input_type_ = DType::bf16;
      }
    }
  }

  void run() const {
    lay_out_inputs(op_, call_, scratch_.inputs_are_shared, [&](int pair) HWY_ATTR { lay_out_input(pair); });
    const auto compute_panels = [&](const PairGroup& group, int first_panel, int end_panel) HWY_ATTR {
      // With one tile of rows no input is worth keeping in cache, and one panel at a time reads memory in order.
      const int block_outputs = group.count <= kTileRows ? kPanelOutputs : kBlockOutputs;
      const int end = std::min(end_panel * kPanelOutputs, op_.outputs);
      for (int output = first_panel * kPanelOutputs; output < end; output += block_outputs) {
        for (int r = 0; r < group.count; r += LinearScratch::kBlockRows) {
          compute({group.expert, group.first + r, std::min(LinearScratch::kBlockRows, group.count - r), output,
                   std::min(block_outputs, end - output)});
        }
      }
    };
    scratch_.order.share(call_.team, divide_up(op_.outputs, kPanelOutputs), compute_panels);
  }

 private:
  float* segment_of(int first_input, int place) const {
    return scratch_.inputs +
           (static_cast<size_t>(first_input / kSegment) * scratch_.order.size() + place) * kSegmentStride;
  }

  void lay_out_input(int first_pair) const {
    const Numbers row = input_of(op_, call_, first_pair, {scratch_.normed, call_.program->operand_type()});
    for (int pair = first_pair; pair < first_pair + op_.sharers; ++pair) {
      for (int first = 0; first < shape_.inputs; first += kSegment) {
        const Numbers segment(segment_of(first, scratch_.order.place_of(pair)), input_type_);
        // Storing whole vectors puts a zero after an odd number of inputs.
        for_each_piece(std::min(kSegment, shape_.inputs - first),
                       [&](Piece piece) HWY_ATTR { segment.store({piece.first, kLanes}, (row + first)[piece]); });
      }
    }
  }

  void compute(const Block& block) const {
    multiply(op_.projection.weight, block, scratch_.totals);
    if (given(op_.up.weight)) multiply(op_.up.weight, block, scratch_.up_totals);
    finish(op_, call_, scratch_.order, block, {scratch_.totals, scratch_.up_totals, kBlockOutputs});
  }

  /// A tile's inputs stay in L1 across the panels, and a segment of the panels stays in L2 across the tiles.
  void multiply(WeightId weight, const Block& block, float* totals) const {
    const int tiles = divide_up(block.rows, kTileRows);
    for (int input = 0; input < shape_.inputs; input += kSegment) {
      const std::byte* first_panel = matrix_of(call_, weight, block.expert) + shape_.offset(block.first_output, input);
      for (int tile = 0, r = 0; tile < tiles; ++tile) {
        const int rows = divide_up(block.rows - r, tiles - tile);
        const float* x = segment_of(input, block.first_place + r);
        const std::byte* weights = first_panel;
        for (int output = 0; output < block.outputs; output += kPanelOutputs, weights += shape_.panel_bytes()) {
          const auto* next_x = reinterpret_cast<const std::byte*>(x + rows * kSegmentStride);
          (*kernels_)[rows - 1](
              {.x = x,
               .weights = weights,
               .inputs = std::min(kSegment, shape_.inputs - input),
               .totals = totals + r * kBlockOutputs + output,
               .starts_totals = input == 0,
               .wanted_next = tile > 0 && output + kPanelOutputs >= block.outputs ? next_x : weights + kStreamAhead});
        }
        r += rows;
      }
    }
  }

  const Product& op_;
  const CpuCall& call_;
  LinearScratch scratch_;
  PanelShape shape_;
  const TileKernels* kernels_ = &kTileKernels<Widened<hwy::float16_t>>;
  DType input_type_ = DType::f32;
};

}  // namespace

void launch(const PlainProduct& op, const CpuCall& call) { PanelMultiplier(op, call).run(); }

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
