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
#include "backends/cpu/kernels/input_runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

/// Whole tiles of up to 12 rows. Where the rows stream past a run, their totals for one panel take about half of a
/// 32 KiB L1. Tiles need no such bound, and with more rows they unpack less often.
constexpr int kBlockRows = kPrefersTiles ? CodeLinearScratch::kBlockRows : 132;

/// One panel of a weight.
struct Panel {
  CodeShape shape;
  const std::byte* data;
  int first_output;
  int outputs;
};

/// One thread's part in one linear.
class CodeMultiplier {
 public:
  CodeMultiplier(const Product& op, const CpuCall& call)
      : op_(op),
        call_(call),
        scratch_(scratch_of<CodeLinearScratch>(op, call)),
        runs_(divide_up(op.inputs, kRunInputs)) {
    scratch_.order.sort(op, call);
  }

  void run() const {
    lay_out_inputs(op_, call_, scratch_.inputs_are_shared, [&](int pair) HWY_ATTR { lay_out_input(pair); });
    int panels = 0;
    for (const WeightPart& part : (*call_.program)[op_.projection.weight].parts)
      panels += CodeShape(part, op_.inputs).panels;
    scratch_.order.share(call_, panels, [&](const PairGroup& group, int begin, int end) HWY_ATTR {
      for (int r = 0; r < group.count; r += kBlockRows) {
        for (int index = begin; index < end; ++index) compute(index, block_at(group, group.first + r));
      }
    });
  }

 private:
  /// The runs of one pair's input.
  struct InputRuns {
    std::byte* first;
    size_t run_bytes;
    size_t rows;

    std::byte* operator[](int run) const {
      const size_t within = run & (runs_together(rows) - 1);
      return first + ((run - within) * rows + within) * run_bytes;
    }
  };

  /// The places of `group` that are multiplied together with `place`.
  static PairGroup block_at(const PairGroup& group, int place) {
    const int first = place - (place - group.first) % kBlockRows;
    return {group.expert, first, std::min(kBlockRows, group.first + group.count - first)};
  }

  InputRuns runs_at(InputForm form, const PairGroup& block, int place) const {
    const size_t index =
        block.first * round_up<size_t>(runs_, kBlockRuns) + (place - block.first) * runs_together(block.count);
    return {scratch_.inputs[index_of(form)] + index * run_bytes_of(form), run_bytes_of(form),
            static_cast<size_t>(block.count)};
  }

  InputRuns runs_of(InputForm form, int pair) const {
    const int place = scratch_.order.place_of(pair);
    return runs_at(form, block_at(scratch_.order.group_of(pair), place), place);
  }

  /// The input after its norm, padded with zeros to whole runs.
  const float* prepared(int pair) const {
    const Numbers normed =
        op_.quantizes_rows ? Numbers(scratch_.row) : Numbers(scratch_.normed, call_.program->operand_type());
    convert(input_of(op_, call_, pair, normed), op_.inputs, scratch_.row);
    std::fill(scratch_.row + op_.inputs, scratch_.row + runs_ * kRunInputs, 0.0F);
    return scratch_.row;
  }

  void lay_out_input(int pair) const {
    const float* x = prepared(pair);
    for (const InputForm form : kInputForms) {
      if (scratch_.inputs[index_of(form)] == nullptr) continue;
      const InputRuns own = runs_of(form, pair);
      if (form == InputForm::floats) {
        for (int run = 0; run < runs_; ++run) std::memcpy(own[run], x + run * kRunInputs, sizeof(FloatRun));
      } else {
        quantize(x, form, own);
      }
      for (int sharer = pair + 1; sharer < pair + op_.sharers; ++sharer) {
        const InputRuns copy = runs_of(form, sharer);
        for (int run = 0; run < runs_; ++run) std::memcpy(copy[run], own[run], run_bytes_of(form));
      }
    }
  }

  /// Finding a unit and dividing by it both take long, so each is done for many runs at a time.
  HWY_FLATTEN void quantize(const float* x, InputForm form, InputRuns to) const {
    float* const units = scratch_.units;
    const int together = form == InputForm::stretches ? kStretchRuns : 1;
    if (op_.quantizes_rows) std::fill_n(units, runs_, std::max(largest_magnitude(x, op_.inputs), kLeastRowMagnitude));
    for (int first = 0; first < runs_ && !op_.quantizes_rows; first += together) {
      const int count = std::min(together, runs_ - first) * kRunInputs;
      units[first] = unit_of(x + first * kRunInputs, count, form);
    }
    for (int run = 0; run < runs_ && form == InputForm::small_pairs; ++run) {
      units[run] = std::max(units[run], largest_pair(x + run * kRunInputs));
    }
    for (int first = 0; first < runs_; first += together) {
      int64_t sum = 0;
      for (int run = first; run < std::min(first + together, runs_); ++run) {
        prefetch_to_write(to[run] + runs_together(to.rows) * sizeof(IntegerRun));  // for the next row
        quantize_run(x + run * kRunInputs, units[first], sum, *reinterpret_cast<IntegerRun*>(to[run]));
      }
    }
  }

  Panel panel_of(WeightId weight, int expert, int index) const {
    const std::byte* data = matrix_of(call_, weight, expert);
    int first_output = 0;
    for (const WeightPart* part = (*call_.program)[weight].parts.data();; ++part) {
      const CodeShape shape(*part, op_.inputs);
      if (const int first = index * kPanelOutputs; index < shape.panels) {
        return {shape, data + index * shape.panel_bytes(), first_output + first,
                std::min(kPanelOutputs, part->rows - first)};
      }
      index -= shape.panels;
      data += shape.bytes();
      first_output += part->rows;
    }
  }

  void compute(int index, const PairGroup& block) const {
    const auto multiply = [&](const Panel& panel, float* totals) HWY_ATTR {
      const InputRuns inputs = runs_at(form_for(panel.shape.scheme), block, block.first);
      multiply_panel(panel.shape, panel.data, inputs.first, block.count, totals, call_.instructions.tunes_for_zen4,
                     op_.quantizes_rows);
    };
    const Panel panel = panel_of(op_.projection.weight, block.expert, index);
    multiply(panel, scratch_.totals);
    if (given(op_.up.weight)) multiply(panel_of(op_.up.weight, block.expert, index), scratch_.up_totals);
    finish(op_, call_, scratch_.order, {block.expert, block.first, block.count, panel.first_output, panel.outputs},
           {scratch_.totals, scratch_.up_totals, kPanelOutputs});
  }

  const Product& op_;
  const CpuCall& call_;
  CodeLinearScratch scratch_;
  int runs_;
};

}  // namespace

void launch(const CodeProduct& op, const CpuCall& call) { CodeMultiplier(op, call).run(); }

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
