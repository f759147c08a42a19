// Looking up rows of a packed matrix.

#include "backends/gpu/kernels/quantized_matrix.h"
#include "backends/gpu/kernels/slab_reader.h"

namespace lanefold::gpu {
namespace {

constexpr int kEmbedThreads = 128;

struct EmbedArguments {
  const Row* rows;
  PackedWeight table;
  int width;
  bool by_position;
  float scale;
  float* out;

  DEVICE int entry() const { return by_position ? rows[block_x()].position : rows[block_x()].token; }
  DEVICE void store(int column, float number) const {
    out[static_cast<size_t>(block_x()) * width + column] = number * scale;
  }
};

EmbedArguments arguments_of(const Call& call, const Embed& op) {
  return {call.batch.rows, call.matrix(op.table),      width_of(call, op.out), op.by_position,
          op.scale,        call.address<float>(op.out)};
}

KERNEL(kEmbedThreads) embed(EmbedArguments a) {
  await_inputs();
  const int column = block_y() * kEmbedThreads + thread_index();
  if (column >= a.width) return;
  const size_t index = packed_index(a.entry(), column, round_up(a.width, kDepthUnit));
  a.store(column, from_half(a.table.type, reinterpret_cast<const uint16_t*>(a.table.data)[index]));
}

struct EmbedKernel {
  static constexpr std::string_view kName = Embed::kName;
  static constexpr std::string_view kServes = "widths that are multiples of 8";
  static constexpr const Layout* kLayout = &kFragmentStrips;

  static bool accepts(const Embed& op, const Site& site) { return has_whole_chunks(site, op.table); }

  static void launch(const Embed& op, const GpuCall& call) {
    const EmbedArguments a = arguments_of(call, op);
    call.stream->launch(embed, {{call.rows, divide_up(a.width, kEmbedThreads)}, kEmbedThreads}, a);
  }
};

struct QuantizedEmbedArguments {
  EmbedArguments embed;
  const float* row_scales;
  struct {
    int first_row = INT32_MAX;
    size_t offset;
    SlabFormat format;
  } bands[kMaxBands];
};

/// A wave expands the slab as a linear would, and the lanes that hold the entry's row store it.
template <DType kType>
KERNEL(kWaveLanes) quantized_embed(QuantizedEmbedArguments q) {
  await_inputs();
  const EmbedArguments& a = q.embed;
  const int entry = a.entry();
  const float row_scale = q.row_scales != nullptr ? q.row_scales[entry] : 1;
  auto band = q.bands[0];
  UNROLL
  for (const auto& later : q.bands) {
    if (entry >= later.first_row) band = later;
  }
  const size_t strip = (entry - band.first_row) / kTileSide;
  const std::byte* slab =
      a.table.data + band.offset + (strip * divide_up(a.width, kSlabColumns) + block_y()) * band.format.bytes;
  if (lane_index() * 128 < band.format.bytes)
    prefetch(slab + lane_index() * 128);  // the reader loads one part at a time
  auto& numbers = shared_memory<uint16_t[kSlabTiles][kTileNumbers]>();
  SlabReader<kType>(band.format).for_each_tile(slab, [&](int tile, const Left& operand) {
    if (lane_index() < kHolders) reinterpret_cast<Left*>(numbers[tile])[lane_index()] = operand;
  });
  sync_wave();
  for (int i = lane_index(); i < std::min(int{kSlabColumns}, a.width - block_y() * kSlabColumns); i += kWaveLanes) {
    const uint16_t number = numbers[i / kTileSide][FragmentLayout::packed_place(entry % kTileSide, i % kTileSide)];
    a.store(block_y() * kSlabColumns + i, from_half(kType, number) * row_scale);
  }
}

struct QuantizedEmbedKernel {
  static constexpr std::string_view kName = "quantized_embed";
  static constexpr std::string_view kServes = "quantised tables";
  static constexpr const Layout* kLayout = &kSlabStrips;

  static bool accepts(const Embed& op, const Site& site) {
    return has_whole_chunks(site, op.table) && fits_slabs((*site.program)[op.table], kMaxBands);
  }

  static void launch(const Embed& op, const GpuCall& call) {
    const EmbedArguments a = arguments_of(call, op);
    const BandedMatrix table((*call.program)[op.table]);
    QuantizedEmbedArguments q{a, table.row_scales(a.table.data)};
    for (int i = 0; const Band& band : table.bands)
      q.bands[i++] = {band.first_row, band.offset, SlabFormat::of(band.scheme)};
    call.stream->launch(is_bf16(call) ? quantized_embed<DType::bf16> : quantized_embed<DType::f16>,
                        {{call.rows, table.slabs}, threads_in(call, 1), sizeof(uint16_t) * kSlabTiles * kTileNumbers},
                        q);
  }
};

}  // namespace

std::vector<Port> embed_ports() { return {gpu_port<Embed, QuantizedEmbedKernel>(), gpu_port<Embed, EmbedKernel>()}; }

}  // namespace lanefold::gpu
