// Products with matrices of plain numbers, for any number of rows.
//
// An output is the sum of its segments in order, and a segment the sum of its products in order. Tiles, blocks and
// threads only decide who computes it.

#include "backends/cpu/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/epilogue-inl.h"
#include "backends/cpu/kernels/zen3_blocks-inl.h"
#include "backends/cpu/kernels/zen4_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

/// How far ahead of a product that streams its weights they are requested from memory, in bytes.
constexpr size_t kStreamAhead = 4096;

/// The kernels for one type of weights, and the type in which they take their inputs.
struct Method {
  const TileKernels* kernels = nullptr;
  DType input_type = DType::f32;
  const TileKernels* widened_kernels = nullptr;                  // for a Zen 4's paired products of many rows
  void (*interleaved_kernel)(const zen3::BlockWork&) = nullptr;  // a Zen 3's, instead of the others
};

Method method_for(const PanelShape& shape, const CpuCall& call) {
  const bool all_bf16 = shape.type == DType::bf16 && call.program->operand_type() == DType::bf16;
  if constexpr (kMayBeZen3) {
    if (shape.is_paired(call.instructions)) return {.interleaved_kernel = zen3::BlockMultiplier<>::multiply};
  }
  if constexpr (kMayBeZen4) {
    if (shape.is_paired(call.instructions))
      return {&zen4::kPairedKernels<hwy::float16_t>, DType::f32, &zen4::kPairedKernels<float>};
    if (all_bf16 && call.instructions.tunes_for_zen4) return {&kTileKernels<Zen4Bf16>, DType::bf16};
  }
  if constexpr (HWY_NATIVE_DOT_BF16) {
    if (all_bf16) return {&kTileKernels<DottedBf16>, DType::bf16};
  }
  if (shape.type == DType::bf16) return {&kTileKernels<WidenedBf16>};
  return {shape.type == DType::f32 ? &kTileKernels<Widened<float>> : &kTileKernels<Widened<hwy::float16_t>>};
}

struct RowTotals {
  const float* at(size_t r, size_t output) const { return first + r * kBlockOutputs + output; }

  const float* first;
};

/// One thread's part in one linear.
class PanelMultiplier {
 public:
  PanelMultiplier(const Product& op, const CpuCall& call)
      : op_(op),
        call_(call),
        scratch_(scratch_of<LinearScratch>(op, call)),
        shape_{call.matrix(op.projection.weight).type, op.inputs},
        method_(method_for(shape_, call)) {
    scratch_.order.sort(op, call);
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
    scratch_.order.share(call_, divide_up(op_.outputs, kPanelOutputs), compute_panels);
  }

 private:
  bool is_interleaved() const { return kMayBeZen3 && method_.interleaved_kernel != nullptr; }
  bool is_paired() const { return is_interleaved() || (kMayBeZen4 && method_.widened_kernels != nullptr); }

  float* segment_of(int first_input, int place) const {
    const size_t index = static_cast<size_t>(first_input / kSegment) * scratch_.order.size() + place;
    return scratch_.inputs + index * (is_interleaved() ? kSegment : kSegmentStride);
  }

  void lay_out_input(int first_pair) const {
    Numbers row = input_of(op_, call_, first_pair, {scratch_.normed, call_.program->operand_type()});
    if (is_paired()) {
      const RowBalance balance = balance_row(row, shape_.inputs, scratch_.balanced);
      for (int pair = first_pair; pair < first_pair + op_.sharers; ++pair)
        scratch_.balances[scratch_.order.place_of(pair)] = balance;
      row = scratch_.balanced;
    }
    for (int pair = first_pair; pair < first_pair + op_.sharers; ++pair) {
      const int place = scratch_.order.place_of(pair);
      const PairGroup& group = scratch_.order.group_of(pair);
      for (int first = 0; first < shape_.inputs; first += kSegment) {
        const int count = std::min(kSegment, shape_.inputs - first);
        if (is_interleaved()) {
          zen3::interleave(scratch_.balanced + first, count, place - group.first, group.count,
                           segment_of(first, group.first));
        } else {
          const Numbers segment(segment_of(first, place), method_.input_type);
          // Storing whole vectors puts a zero after an odd number of inputs.
          for_each_piece(count,
                         [&](Piece piece) HWY_ATTR { segment.store({piece.first, kLanes}, (row + first)[piece]); });
        }
      }
    }
  }

  /// Null for a weight that is not given.
  const std::byte* panels_of(WeightId weight, const Block& block) const {
    return given(weight) ? matrix_of(call_, weight, block.expert) + shape_.start_of_panel(block.first_output) : nullptr;
  }

  void compute(const Block& block) const {
    const std::byte* const panels = panels_of(op_.projection.weight, block);
    const std::byte* const up_panels = panels_of(op_.up.weight, block);
    if (is_interleaved()) return compute_interleaved(block, panels, up_panels);
    multiply(panels, block, scratch_.totals);
    if (up_panels != nullptr) multiply(up_panels, block, scratch_.up_totals);
    finish(op_, call_, scratch_.order, block, {scratch_.totals, scratch_.up_totals, kBlockOutputs});
  }

  void multiply(const std::byte* panels, const Block& block, float* totals) const {
    for (int input = 0; input < shape_.inputs; input += kSegment) multiply_segment(panels, block, input, totals);
    if (is_paired()) unpair_block(panels, block, RowTotals{totals}, totals);
  }

  void compute_interleaved(const Block& block, const std::byte* panels, const std::byte* up_panels) const {
    const auto multiply = [&](const std::byte* own, const std::byte* next, zen3::StripTotals totals) HWY_ATTR {
      method_.interleaved_kernel({shape_, own, divide_up(block.outputs, kPanelOutputs), next,
                                  segment_of(0, block.first_place), size_t{kSegment} * scratch_.order.size(), totals,
                                  scratch_.widened});
    };
    const zen3::StripTotals totals{scratch_.totals, static_cast<size_t>(block.rows)};
    const zen3::StripTotals up_totals{scratch_.up_totals, totals.rows};
    const std::byte* const next_panels = panels + shape_.start_of_panel(block.outputs);
    multiply(panels, up_panels != nullptr ? up_panels : next_panels, totals);
    if (up_panels != nullptr) multiply(up_panels, next_panels, up_totals);

    alignas(kCacheLine) float products[2][kFinishedRows * kBlockOutputs];
    for (int r = 0; r < block.rows; r += kFinishedRows) {
      const Block part = block.part_from(r);
      unpair_block(panels, part, totals.from(r, 0), products[0]);
      if (up_panels != nullptr) unpair_block(up_panels, part, up_totals.from(r, 0), products[1]);
      finish(op_, call_, scratch_.order, part, {products[0], products[1], kBlockOutputs});
    }
  }

  /// Gives `products` as [row][kBlockOutputs].
  HWY_FLATTEN void unpair_block(const std::byte* panels, const Block block, const auto totals, float* products) const {
    const RowBalance* const rows = scratch_.balances + block.first_place;
    for (int first = 0; first < block.outputs; first += kPanelOutputs) {
      const PanelBalance& panel = shape_.balance_of(panels, first);
      for (int r = 0; r < block.rows; ++r) {
        const RowBalance row = rows[r];
        unrolled<kPanelOutputs / kLanes>([&](int v) HWY_ATTR {
          const Floats product = unpair(row, panel, v, hn::Load(kFloats, totals.at(r, first + v * kLanes)));
          hn::Store(product, kFloats, products + r * kBlockOutputs + first + v * kLanes);
        });
      }
    }
  }

  /// A tile's inputs stay in L1 across the panels, and a segment of the panels stays in L2 across the tiles.
  void multiply_segment(const std::byte* panels, const Block& block, int input, float* totals) const {
    const int tiles = divide_up(block.rows, kTileRows);
    const bool widens = kMayBeZen4 && is_paired() && block.rows >= zen4::kLeastWidenedRows;
    for (int tile = 0, r = 0; tile < tiles; ++tile) {
      const int rows = divide_up(block.rows - r, tiles - tile);
      const auto* next_x = reinterpret_cast<const std::byte*>(segment_of(input, block.first_place + r + rows));
      for (int output = 0; output < block.outputs; output += kPanelOutputs) {
        TileWork work = work_at(panels, block, input, r, output, totals);
        const std::byte* const weights = work.weights;
        if (widens) {
          float* widened = scratch_.widened + output * kSegment;
          if (tile == 0) zen4::widen_segment(weights, *work.balance, work.inputs, widened);
          work.weights = reinterpret_cast<const std::byte*>(widened);
          work.wanted_next = tile == tiles - 1 ? weights + kSegment * kCacheLine : work.weights + kStreamAhead;
        }
        if (tile > 0 && tile < tiles - 1 && output + kPanelOutputs >= block.outputs) work.wanted_next = next_x;
        (*(widens ? method_.widened_kernels : method_.kernels))[rows - 1](work);
      }
      r += rows;
    }
  }

  TileWork work_at(const std::byte* panels, const Block& block, int input, int r, int output, float* totals) const {
    const std::byte* weights = panels + shape_.offset(output, input);
    return {.x = segment_of(input, block.first_place + r),
            .weights = weights,
            .inputs = std::min(kSegment, shape_.inputs - input),
            .totals = totals + r * kBlockOutputs + output,
            .starts_totals = input == 0,
            .wanted_next = weights + kStreamAhead,
            .balance = &shape_.balance_of(panels, output)};
  }

  const Product& op_;
  const CpuCall& call_;
  LinearScratch scratch_;
  PanelShape shape_;
  Method method_;
};

}  // namespace

void launch(const PlainProduct& op, const CpuCall& call) { PanelMultiplier(op, call).run(); }

void balance_panel(const PanelShape& shape, std::byte* panel) { measure_balance(shape, panel); }

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
