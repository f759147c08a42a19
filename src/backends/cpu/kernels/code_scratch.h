#pragma once

// The forms that a quantised linear's input takes, and its scratch. None depends on the instruction set.

#include <array>

#include "backends/cpu/code_panels.h"
#include "backends/cpu/kernels/scratch.h"

namespace lanefold {

/// How an input is given to the products. In the first three it is rounded to the finest steps such that:
enum class InputForm {
  runs,         // a run's levels fit a byte, and the first kPairedInputs do so with a 4-bit code added
  small_pairs,  // they and the sums of neighbours are within ±127, so that even their products with bytes fit 16 bits
  stretches,    // those of kStretchRuns runs are within ±127; their products with 2-bit codes are summed as integers
  floats,
};
constexpr std::array kInputForms{InputForm::runs, InputForm::small_pairs, InputForm::stretches, InputForm::floats};
constexpr int kStretchRuns = 4;
constexpr int kTopSmallPair = 128;  // both may have been rounded up
constexpr int kPairedInputs = 16;   // see paired_sums-inl.h
constexpr int kTopPairedLevel = 112;

constexpr InputForm form_for(const Scheme& scheme) {
  if (scheme.levels == Levels::e4m3) return InputForm::floats;
  if (scheme.levels == Levels::iq4 || scheme.held_bits() == 8) return InputForm::small_pairs;
  return scheme.bits == 2 && scheme.group % (kStretchRuns * kRunInputs) == 0 ? InputForm::stretches : InputForm::runs;
}

/// One run of one row, as `scale` times levels. The scale may be negative.
struct IntegerRun {
  static constexpr int kWhole = 2;  // the sums are of each half, and then of the whole

  int8_t levels[kRunInputs];
  float scale;
  std::array<float, 3> sums;  // of the numbers that the levels stand for; the whole is from the start of the stretch
  std::array<int32_t, 3> lowerings;  // minus those of the levels
  int32_t pairing;                   // -Σ (x0 + 128) x1, for PairedSums
};

struct FloatRun {
  float numbers[kRunInputs];
};

constexpr size_t run_bytes_of(InputForm form) {
  return form == InputForm::floats ? sizeof(FloatRun) : sizeof(IntegerRun);
}

/// Whether any part of the linear's weights is multiplied by this form.
inline bool takes_form(const Program& program, const Product& product, InputForm form) {
  return std::ranges::any_of(product.matrices(), [&](WeightId id) {
    return std::ranges::any_of(program[id].parts,
                               [&](const WeightPart& part) { return form_for(scheme_of(part)) == form; });
  });
}

struct CodeLinearScratch {
  /// No instruction set multiplies more together.
  static constexpr int kBlockRows = 540;

  CodeLinearScratch(const Product& product, const Site& site, ScratchCursor& cursor)
      : order(product, site, cursor), inputs_are_shared(site.bucket.rows * product.chosen > kFewRows) {
    const int pairs = site.bucket.rows * product.chosen;
    const Program& program = *site.program;
    const size_t runs = divide_up(product.inputs, kRunInputs);
    for (const InputForm form : kInputForms) {
      if (!takes_form(program, product, form)) continue;
      const size_t bytes = round_up<size_t>(runs, kBlockRuns) * pairs * run_bytes_of(form);
      inputs[index_of(form)] = inputs_are_shared ? cursor.shared<std::byte>(bytes) : cursor.own<std::byte>(bytes);
    }
    normed = cursor.own<uint16_t>(runs * kRunInputs);
    row = cursor.own<float>(runs * kRunInputs);
    units = cursor.own<float>(runs);
    totals = cursor.own<float>(std::min(pairs, kBlockRows) * kPanelOutputs);
    up_totals = cursor.own<float>(std::min(pairs, kBlockRows) * kPanelOutputs);
  }

  PairOrder order;
  bool inputs_are_shared;  // as in LinearScratch
  /// [block of a group's places][run][place] in each form, or null where no weight wants it.
  std::array<std::byte*, kInputForms.size()> inputs{};
  uint16_t* normed;  // one row
  float* row;
  float* units;   // of its runs
  float* totals;  // [row][kPanelOutputs]
  float* up_totals;
};

}  // namespace lanefold
