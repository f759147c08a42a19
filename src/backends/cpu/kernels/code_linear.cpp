// Products with quantised matrices, for any number of rows.
//
// An output is the sum of its runs in order. Blocks and threads only decide who computes it.

#include <bit>

#include "backends/cpu/kernels/code_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/code_linear.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/code_dots-inl.h"
#include "backends/cpu/kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

constexpr int kBlockRows = CodeLinearScratch::kBlockRows;

/// Keeps the factor of a run of zeros finite.
constexpr float kLeastRunMagnitude = 1e-30F;

HWY_INLINE void store_bytes(Ints numbers, int8_t* to) {
  const hn::Rebind<int8_t, FloatTag> tag;
  hn::StoreU(hn::DemoteTo(tag, numbers), tag, to);
}

/// Rounds a run to multiples of `largest` / 127. `nibbles` may be null.
HWY_INLINE void quantize_run(const float* x, float largest, IntegerRun& to, NibbleRun* nibbles) {
  const Floats factor = splat(127 / largest);
  to.scale = largest / 127;
  int sums[2];
  for (int half = 0; half < 2; ++half) {
    Ints sum = hn::Zero(kInts);
    for (int i = half * kRunInputs / 2; i < (half + 1) * kRunInputs / 2; i += kLanes) {
      const Ints levels = hn::NearestInt(hn::Load(kFloats, x + i) * factor);
      store_bytes(levels, to.levels + i);
      sum += levels;
      if (nibbles == nullptr) continue;
      const Ints high = hn::ShiftRight<4>(levels + hn::Set(kInts, 8));
      store_bytes(high, nibbles->planes[1] + i);
      store_bytes(levels - hn::ShiftLeft<4>(high), nibbles->planes[0] + i);
    }
    sums[half] = hn::ReduceSum(kInts, sum);
    to.half_sums[half] = to.scale * static_cast<float>(sums[half]);
  }
  to.sum = to.scale * (static_cast<float>(sums[0]) + static_cast<float>(sums[1]));
}

/// One panel of a weight.
struct Panel {
  CodeShape shape;
  const std::byte* data;
  int first_output;
  int outputs;
};

/// One thread's part in one linear.
class CodeProduct {
 public:
  CodeProduct(const CodeLinear& op, const CpuCall& call)
      : op_(op.linear),
        quantizes_rows_(op.quantizes_rows),
        call_(call),
        scratch_(scratch_of<CodeLinearScratch>(op, call)),
        width_(call.width(op_.in)),
        runs_(divide_up(width_, kRunInputs)) {
    if (kDotsQuads) scratch_.inputs.nibbles = nullptr;
  }

  void run() const {
    if (scratch_.inputs_are_shared) {
      call_.for_each(call_.rows, [&](int r) HWY_ATTR { lay_out_input(r); });
      call_.team.barrier();
    } else {
      for (int r = 0; r < call_.rows; ++r) lay_out_input(r);
    }
    int panels = 0;
    for (const WeightPart& part : (*call_.program)[op_.projection.weight].parts)
      panels += CodeShape(part, width_).panels;
    call_.team.share(panels, [&](int begin, int end) HWY_ATTR {
      // A block of rows stays in L2 across the panels.
      for (int first_row = 0; first_row < call_.rows; first_row += kBlockRows) {
        for (int index = begin; index < end; ++index) compute(index, first_row);
      }
    });
  }

 private:
  int rows_from(int first_row) const { return std::min(kBlockRows, call_.rows - first_row); }

  /// Row `r` after its norm, padded with zeros to whole runs.
  const float* prepared(int r) const {
    Numbers row(call_, op_.in, r);
    if (given(op_.norm.weight)) {
      row = quantizes_rows_ ? Numbers(scratch_.row) : Numbers(scratch_.normed, call_.program->operand_type());
      rms_norm(call_, op_.norm, call_.row(op_.in, r), width_, row);
    }
    convert(row, width_, scratch_.row);
    std::fill(scratch_.row + width_, scratch_.row + runs_ * kRunInputs, 0.0F);
    return scratch_.row;
  }

  void lay_out_input(int r) const {
    const float* x = prepared(r);
    const float of_row = quantizes_rows_ ? std::max(largest_magnitude(x, width_), kLeastRowMagnitude) : 0;
    const int first_row = r - r % kBlockRows;
    for (int run = 0; run < runs_; ++run, x += kRunInputs) {
      const RunInputs to = scratch_.inputs + (first_row * runs_ + run * rows_from(first_row) + r - first_row);
      if (to.floats != nullptr) {
        std::copy_n(x, kRunInputs, to.floats->numbers);
      } else {
        const float largest = quantizes_rows_ ? of_row : std::max(largest_magnitude(x, kRunInputs), kLeastRunMagnitude);
        quantize_run(x, largest, *to.integers, to.nibbles);
      }
    }
  }

  Panel panel_of(WeightId weight, int index) const {
    const std::byte* data = call_.matrix(weight).data;
    int first_output = 0;
    for (const WeightPart* part = (*call_.program)[weight].parts.data();; ++part) {
      const CodeShape shape(*part, width_);
      if (const int first = index * kPanelOutputs; index < shape.panels) {
        return {shape, data + index * shape.panel_bytes(), first_output + first,
                std::min(kPanelOutputs, part->rows - first)};
      }
      index -= shape.panels;
      data += shape.bytes();
      first_output += part->rows;
    }
  }

  void compute(int index, int first_row) const {
    const int rows = rows_from(first_row);
    const RunInputs x = scratch_.inputs + first_row * runs_;
    const Panel panel = panel_of(op_.projection.weight, index);
    multiply_panel(panel.shape, panel.data, x, rows, scratch_.totals);
    if (given(op_.up.weight)) {
      const Panel up = panel_of(op_.up.weight, index);
      multiply_panel(up.shape, up.data, x, rows, scratch_.up_totals);
    }
    finish(op_, call_, {first_row, rows, panel.first_output, panel.outputs}, scratch_.totals, scratch_.up_totals,
           kPanelOutputs);
  }

  const FusedLinear& op_;
  bool quantizes_rows_;
  const CpuCall& call_;
  CodeLinearScratch scratch_;
  int width_;
  int runs_;
};

}  // namespace

void launch(const CodeLinear& op, const CpuCall& call) { CodeProduct(op, call).run(); }

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
