#pragma once

// The one layout of a matrix of plain numbers, which serves decode, prefill and Embed.
//
// A panel is kPanelOutputs rows of the matrix, stored input after input, so that a SIMD lane is one output and a
// product reads memory in order. bf16 keeps each two inputs of an output side by side, as its dot instructions want
// them. Outputs and inputs are padded with zeros.

#include <functional>

#include "backends/cpu/team.h"
#include "plan/port.h"

namespace lanefold {

/// One cache line of 16-bit weights.
constexpr int kPanelOutputs = 32;

struct PanelShape {
  DType type;
  int inputs;

  /// How many inputs of one output lie side by side.
  int run() const { return type == DType::bf16 ? 2 : 1; }
  int padded_inputs() const { return round_up(inputs, run()); }
  size_t panel_bytes() const { return size_of(type) * kPanelOutputs * padded_inputs(); }

  /// In bytes, from the start of the matrix.
  size_t offset(int output, int input) const {
    const size_t place =
        size_t{kPanelOutputs} * (input - input % run()) + output % kPanelOutputs * run() + input % run();
    return output / kPanelOutputs * panel_bytes() + place * size_of(type);
  }
};

/// Has the team call `pack(begin, end)` on all rows, whole panels at a time, and lets go of their source as it goes.
Status pack_in_shares(Team& team, const Weight& weight, size_t panel_bytes, const std::function<void(int, int)>& pack);

size_t bytes_in_panels(const Weight& weight, DType type);
Status pack_panels(Team& team, const Weight& weight, DType type, std::byte* to);

}  // namespace lanefold
