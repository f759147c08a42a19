#pragma once

// The one layout of a quantised matrix, which serves decode, prefill and Embed.
//
// Each part of the matrix has its own scheme and its own panels of kPanelOutputs rows. A panel holds
//   its row scales (f32), and then for each block of kBlockColumns inputs
//   the block scales and block offsets (f16), each group's scales, each group's offsets, and the codes of each run,
// leaving out what the scheme lacks. Every list has one entry for each output, so that a SIMD lane is one output.
//
// A run is 32 inputs, or 8 quads. It takes one line for each bit of a code, and a line has a word for each output,
// whose four bytes belong to the four inputs of a quad. Narrow codes share bytes with those of the following quads,
// from the low bits up. 6-bit codes are their low 4 bits, followed by their high 2.

#include "backends/cpu/panels.h"

namespace lanefold {

constexpr int kRunInputs = 32;
constexpr int kRunQuads = kRunInputs / 4;
constexpr int kBlockRuns = kBlockColumns / kRunInputs;
constexpr size_t kLineBytes = kPanelOutputs * sizeof(uint32_t);

/// Where things lie in a block, in bytes from its start.
struct CodeBlock {
  CodeBlock(const Scheme& scheme, int inputs)
      : runs(divide_up(inputs, kRunInputs)),
        groups(scheme.group > 0 ? divide_up(inputs, scheme.group) : 0),
        entry_bytes(scheme.nested ? 1 : size_of(scheme.scale_type)),
        scales(scheme.nested ? (scheme.offsets ? 2 : 1) * kBlockOffsets : 0),
        offsets(scales + groups * entry_bytes * kPanelOutputs),
        codes(offsets + (scheme.offsets ? offsets - scales : 0)),
        bytes(codes + runs * scheme.held_bits() * kLineBytes) {}

  static constexpr size_t kBlockOffsets = kPanelOutputs * sizeof(uint16_t);

  int runs;
  int groups;
  size_t entry_bytes;  // of a group's scale or offset
  size_t scales;
  size_t offsets;
  size_t codes;
  size_t bytes;
};

inline const Scheme& scheme_of(const WeightPart& part) {
  return part.format->scheme;  // NOLINT(bugprone-unchecked-optional-access): ports accept only Weight::quantized()
}

/// The panels of one part.
struct CodeShape {
  CodeShape(const WeightPart& part, int columns)
      : scheme(scheme_of(part)), inputs(columns), panels(divide_up(part.rows, kPanelOutputs)) {}

  /// The block that begins at `input`. Only the last can be short.
  CodeBlock block(int input) const { return {scheme, std::min(kBlockColumns, inputs - input)}; }
  size_t first_block() const { return scheme.row_scales ? kPanelOutputs * sizeof(float) : 0; }
  size_t panel_bytes() const {
    const int rest = inputs % kBlockColumns;
    return first_block() + inputs / kBlockColumns * block(0).bytes + (rest > 0 ? block(inputs - rest).bytes : 0);
  }
  size_t bytes() const { return panels * panel_bytes(); }

  const Scheme& scheme;
  int inputs;
  int panels;
};

size_t bytes_in_code_panels(const Weight& weight, DType type);
Status pack_code_panels(Team& team, const Weight& weight, std::byte* to);

/// Gives `scale` times one row of a packed weight.
void read_code_row(const Weight& weight, const std::byte* packed, int row, float scale, float* to);

}  // namespace lanefold
