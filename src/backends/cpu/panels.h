#pragma once

// The one layout of a matrix of plain numbers, which serves decode, prefill and Embed.
//
// A panel is kPanelOutputs rows of the matrix, stored input after input, so that a SIMD lane is one output and a
// product reads memory in order. bf16 keeps each two inputs of an output side by side, as its dot instructions want
// them. Outputs and inputs are padded with zeros. A panel of f16 begins with its PanelBalance.

#include <functional>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/team.h"
#include "plan/port.h"

namespace lanefold {

/// One cache line of 16-bit weights.
constexpr int kPanelOutputs = 32;

/// For each output, what kernels/balances-inl.h needs. It is filled in only if the products are paired.
struct PanelBalance {
  float units[kPanelOutputs];
  float inverses[kPanelOutputs];
  float crosses[kPanelOutputs];
};

struct PanelShape {
  /// A paired product's error is small beside its rows' lengths. In short rows it may not be so beside the terms.
  static constexpr int kLeastPairedInputs = 256;

  DType type;
  int inputs;

  /// How many inputs of one output lie side by side.
  int run() const { return type == DType::bf16 ? 2 : 1; }
  int padded_inputs() const { return round_up(inputs, run()); }
  size_t header_bytes() const { return type == DType::f16 ? sizeof(PanelBalance) : 0; }
  size_t row_bytes() const { return size_of(type) * padded_inputs(); }
  size_t panel_bytes() const { return header_bytes() + kPanelOutputs * row_bytes(); }
  size_t start_of_panel(int output) const { return output / kPanelOutputs * panel_bytes(); }

  bool is_paired(const InstructionSet& instructions) const {
    const bool pairs = instructions.tunes_for_zen4 || (instructions.tunes_for_zen3 && inputs % 4 == 0);
    return pairs && type == DType::f16 && inputs >= kLeastPairedInputs;
  }
  const PanelBalance& balance_of(const std::byte* matrix, int output) const {
    return *reinterpret_cast<const PanelBalance*>(matrix + start_of_panel(output));
  }

  /// In bytes, from the start of the matrix.
  size_t offset(int output, int input) const {
    const size_t place =
        size_t{kPanelOutputs} * (input - input % run()) + output % kPanelOutputs * run() + input % run();
    return start_of_panel(output) + header_bytes() + place * size_of(type);
  }
};

/// Has the team call `pack(begin, end)` on all rows, whole panels at a time, and lets go of their source as it goes.
Status pack_in_shares(Team& team, const Weight& weight, size_t panel_bytes, const std::function<void(int, int)>& pack);

size_t bytes_in_panels(const Weight& weight, DType type);
Status pack_panels(Team& team, const InstructionSet& instructions, const Weight& weight, DType type, std::byte* to);

}  // namespace lanefold
