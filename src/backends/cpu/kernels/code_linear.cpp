// Products with quantised matrices, for any number of rows.
//
// An output is the sum of its runs in order. Blocks and threads only decide who computes it.

#include <bit>

#include "backends/cpu/kernels/code_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/code_linear.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/code_products-inl.h"
#include "backends/cpu/kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

constexpr int kBlockRows = CodeLinearScratch::kBlockRows;

/// Keeps the factor of a run of zeros finite.
constexpr float kLeastRunMagnitude = 1e-30F;

HWY_INLINE float largest_pair(const float* x) {
  Floats largest = splat(0);
  for (int i = 0; i < kRunInputs; i += kLanes) {
    const Floats numbers = hn::Load(kFloats, x + i);
    largest = hn::Max(largest, hn::Abs(numbers + hn::Reverse2(kFloats, numbers)));
  }
  return hn::ReduceMax(kFloats, largest);
}

/// Rounds a run to multiples of `largest` / 127, and adds its levels to `sum`.
HWY_INLINE void quantize_run(const float* x, float largest, int64_t& sum, IntegerRun& to) {
  const hn::Rebind<int8_t, FloatTag> tag;
  const Floats factor = splat(127 / largest);
  to.scale = largest / 127;
  for (int half = 0; half < 2; ++half) {
    Ints sums = hn::Zero(kInts);
    for (int i = half * kRunInputs / 2; i < (half + 1) * kRunInputs / 2; i += kLanes) {
      const Ints levels = hn::NearestInt(hn::Load(kFloats, x + i) * factor);
      hn::StoreU(hn::DemoteTo(tag, levels), tag, to.levels + i);
      sums += levels;
    }
    const int half_sum = hn::ReduceSum(kInts, sums);
    to.half_sums[half] = to.scale * static_cast<float>(half_sum);
    sum += half_sum;
  }
  to.sum = to.scale * static_cast<float>(sum);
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
        runs_(divide_up(width_, kRunInputs)) {}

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

  std::byte* input_at(InputForm form, int run, int r) const {
    const int first_row = r - r % kBlockRows;
    const size_t place = static_cast<size_t>(first_row) * runs_ + run * rows_from(first_row) + (r - first_row);
    return scratch_.inputs[index_of(form)] + place * run_bytes_of(form);
  }

  void lay_out_input(int r) const {
    const float* x = prepared(r);
    for (const InputForm form : kInputForms) {
      if (scratch_.inputs[index_of(form)] == nullptr) continue;
      if (form == InputForm::floats) {
        for (int run = 0; run < runs_; ++run)
          std::memcpy(input_at(form, run, r), x + run * kRunInputs, sizeof(FloatRun));
      } else {
        quantize(x, form, r);
      }
    }
  }

  void quantize(const float* x, InputForm form, int r) const {
    const float of_row = quantizes_rows_ ? std::max(largest_magnitude(x, width_), kLeastRowMagnitude) : 0;
    const int together = form == InputForm::stretches ? kStretchRuns : 1;
    for (int first = 0; first < runs_; first += together) {
      const int runs = std::min(together, runs_ - first);
      const float* numbers = x + first * kRunInputs;
      float largest =
          quantizes_rows_ ? of_row : std::max(largest_magnitude(numbers, runs * kRunInputs), kLeastRunMagnitude);
      if (form == InputForm::small_pairs) largest = std::max(largest, largest_pair(numbers));
      int64_t sum = 0;
      for (int run = first; run < first + runs; ++run) {
        quantize_run(x + run * kRunInputs, largest, sum, *reinterpret_cast<IntegerRun*>(input_at(form, run, r)));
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
    const auto multiply = [&](const Panel& panel, float* totals) HWY_ATTR {
      multiply_panel(panel.shape, panel.data, input_at(form_for(panel.shape.scheme), 0, first_row), rows, totals);
    };
    const Panel panel = panel_of(op_.projection.weight, index);
    multiply(panel, scratch_.totals);
    if (given(op_.up.weight)) multiply(panel_of(op_.up.weight, index), scratch_.up_totals);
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
