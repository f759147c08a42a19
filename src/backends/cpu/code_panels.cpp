#include "backends/cpu/code_panels.h"

#include <cstring>

namespace lanefold {
namespace {

using Run = std::array<uint32_t, kRunQuads>;

/// Calls `visit(line, quad, place, shift, mask)` for each field of a run: the bits `mask` of the quad's codes, counted
/// from their bit `shift`, lie at bit `place` of the line's bytes.
template <int kBits, int kFirstLine = 0, int kShift = 0>
void for_each_field(const auto& visit) {
  if constexpr (kBits == 6) {
    for_each_field<4>(visit);
    for_each_field<2, 4, 4>(visit);
  } else {
    for (int quad = 0; quad < kRunQuads; ++quad) {
      visit(kFirstLine + quad * kBits / 8, quad, quad * kBits % 8, kShift, ((1U << kBits) - 1) * 0x01010101);
    }
  }
}

void for_each_field_of(int bits, const auto& visit) {
  switch (bits) {
    case 2: return for_each_field<2>(visit);
    case 4: return for_each_field<4>(visit);
    case 6: return for_each_field<6>(visit);
    default: return for_each_field<8>(visit);
  }
}

/// `words` is the output's word in the run's first line.
void pack_run(const Run& quads, int bits, std::byte* words) {
  Run lines{};
  for_each_field_of(bits, [&](int line, int quad, int place, int shift, uint32_t mask) {
    lines[line] |= (quads[quad] >> shift & mask) << place;
  });
  for (int line = 0; line < bits; ++line) std::memcpy(words + line * kLineBytes, &lines[line], sizeof(uint32_t));
}

std::array<uint8_t, kRunInputs> unpack_run(const std::byte* words, int bits) {
  Run quads{};
  for_each_field_of(bits, [&](int line, int quad, int place, int shift, uint32_t mask) {
    uint32_t word = 0;
    std::memcpy(&word, words + line * kLineBytes, sizeof(word));
    quads[quad] |= (word >> place & mask) << shift;
  });
  return std::bit_cast<std::array<uint8_t, kRunInputs>>(quads);
}

void write_entry(float number, DType type, std::byte* list, size_t index) {
  narrow({&number, 1}, type, list + index * size_of(type));
}

float read_entry(DType type, const std::byte* list, size_t index) {
  float number = 0;
  widen(type, list + index * size_of(type), {&number, 1});
  return number;
}

void pack_row(const UnpackedRow& row, const CodeShape& shape, size_t output, std::byte* panel) {
  const Scheme& scheme = shape.scheme;
  if (scheme.row_scales) write_entry(row.row_scale, DType::f32, panel, output);
  std::byte* start = panel + shape.first_block();
  for (int first = 0; first < shape.inputs; first += kBlockColumns) {
    const CodeBlock block = shape.block(first);
    const auto write_list = [&](const auto& of_groups, const auto& of_blocks, size_t groups_at, size_t blocks_at) {
      if (of_groups.empty()) return;
      if (scheme.nested) write_entry(of_blocks[first / kBlockColumns], DType::f16, start + blocks_at, output);
      const float* numbers = &of_groups[first / scheme.group];
      for (int group = 0; group < block.groups; ++group) {
        const size_t index = group * kPanelOutputs + output;
        if (scheme.nested) {
          start[groups_at + index] = static_cast<std::byte>(static_cast<int8_t>(numbers[group]));
        } else {
          write_entry(numbers[group], scheme.scale_type, start + groups_at, index);
        }
      }
    };
    write_list(row.scales, row.block_scales, block.scales, 0);
    write_list(row.offsets, row.block_offsets, block.offsets, CodeBlock::kBlockOffsets);
    std::byte* words = start + block.codes + output * sizeof(uint32_t);
    for (int input = first; input < first + block.runs * kRunInputs; input += kRunInputs) {
      Run quads{};
      if (input + kRunInputs <= shape.inputs) {
        std::memcpy(quads.data(), &row.codes[input], kRunInputs);
      } else {
        std::memcpy(quads.data(), &row.codes[input], shape.inputs % kRunInputs);
      }
      pack_run(quads, scheme.held_bits(), words);
      words += scheme.held_bits() * kLineBytes;
    }
    start += block.bytes;
  }
}

void read_row(const CodeShape& shape, const std::byte* panel, size_t output, float factor, float* to) {
  const Scheme& scheme = shape.scheme;
  const float row_scale = scheme.row_scales ? read_entry(DType::f32, panel, output) : 1;
  const std::byte* start = panel + shape.first_block();
  for (int first = 0; first < shape.inputs; first += kBlockColumns) {
    const CodeBlock block = shape.block(first);
    const auto read_list = [&](int input, size_t groups_at, size_t blocks_at) {
      const size_t index = input / scheme.group * kPanelOutputs + output;
      if (!scheme.nested) return read_entry(scheme.scale_type, start + groups_at, index);
      return read_entry(DType::f16, start + blocks_at, output) *
             static_cast<float>(static_cast<int8_t>(start[groups_at + index]));
    };
    std::array<uint8_t, kRunInputs> codes{};
    float scale = 1;
    float offset = 0;
    for (int i = 0; i < std::min(kBlockColumns, shape.inputs - first); ++i) {
      if (i % kRunInputs == 0) {
        const size_t run_at = block.codes + i / kRunInputs * scheme.held_bits() * kLineBytes;
        codes = unpack_run(start + run_at + output * sizeof(uint32_t), scheme.held_bits());
      }
      if (scheme.group > 0 && (i & (scheme.group - 1)) == 0) {
        scale = read_list(i, block.scales, 0);
        if (scheme.offsets) offset = read_list(i, block.offsets, CodeBlock::kBlockOffsets);
      }
      to[first + i] = factor * (row_scale * (level_of(scheme, codes[i % kRunInputs]) * scale + offset));
    }
    start += block.bytes;
  }
}

}  // namespace

size_t bytes_in_code_panels(const Weight& weight, DType /*type*/) {
  size_t bytes = 0;
  for (const WeightPart& part : weight.parts) bytes += CodeShape(part, weight.columns).bytes();
  return bytes;
}

Status pack_code_panels(Team& team, const Weight& weight, std::byte* to) {
  for (const WeightPart& part : weight.parts) {
    const CodeShape shape(part, weight.columns);
    const size_t panel_bytes = shape.panel_bytes();
    TRY(pack_in_shares(team, {{part}, weight.columns}, panel_bytes, [&](int begin, int end) {
      UnpackedRow row(shape.scheme, shape.inputs);
      for (int r = begin; r < end; ++r) {
        std::byte* panel = to + r / kPanelOutputs * panel_bytes;
        if (r % kPanelOutputs == 0) std::memset(panel, 0, panel_bytes);
        part.unpack(r, row);
        pack_row(row, shape, r % kPanelOutputs, panel);
      }
    }));
    to += shape.bytes();
  }
  return {};
}

void read_code_row(const Weight& weight, const std::byte* packed, int row, float scale, float* to) {
  for (const WeightPart& part : weight.parts) {
    const CodeShape shape(part, weight.columns);
    if (row < part.rows) {
      return read_row(shape, packed + row / kPanelOutputs * shape.panel_bytes(), row % kPanelOutputs, scale, to);
    }
    row -= part.rows;
    packed += shape.bytes();
  }
}

}  // namespace lanefold
