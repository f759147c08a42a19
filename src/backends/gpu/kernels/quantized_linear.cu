#include "backends/gpu/kernels/quantized_linear.h"

namespace lanefold::gpu {
namespace {

constexpr int kAddThreads = 128;
constexpr int kTokens = 4;  // which gives each thread one quad

KERNEL(kAddThreads) add_segments(QuantizedArguments a) {
  await_inputs();
  const BlockTile tile = a.linear.tile(kTokens, kBlockStrips);
  finish_products<kAddThreads, kBlockStrips, 1>(a.linear, EpilogueKind::of(a.linear), tile, [&](int token, int place) {
    return sum_of_quads<kSegments>(
        [&](int segment) { return load_quad(a.segment_sum(segment, tile.first + token, tile.first_strip) + place); });
  });
}

}  // namespace

int strips_of(const Site& site, const FusedLinear& op) {
  return divide_up((*site.program)[op.projection.weight].rows(), kTileSide) * (given(op.up.weight) ? 2 : 1);
}

int slab_pitch_of(const Site& site, const FusedLinear& op) {
  int pitch = 0;
  for (const WeightId matrix : op.operands().matrices) {
    for (const WeightPart& part : (*site.program)[matrix].parts) {
      pitch = std::max(pitch, SlabFormat::of(part.format->scheme).bytes);
    }
  }
  return pitch;
}

QuantizedArguments quantized_arguments_of(const Call& call, const Product& op) {
  QuantizedArguments a{.linear = arguments_of(call, op), .slab_pitch = slab_pitch_of(call, op)};
  std::ranges::fill(a.band_starts, INT32_MAX);
  int count = 0;
  const auto add_matrix = [&](WeightId id) {
    const BandedMatrix matrix((*call.program)[id]);
    for (const Band& band : matrix.bands) {
      a.bands[count] = {call.matrix(id).data + band.offset, SlabFormat::of(band.scheme)};
      a.band_starts[count++] = band.first_row / kTileSide;
    }
    a.slabs = matrix.slabs;
    return matrix.row_scales(call.matrix(id).data);
  };
  a.linear.first_factors.scales = add_matrix(op.projection.weight);
  if (given(op.up.weight)) a.linear.first_factors.up_scales = add_matrix(op.up.weight);
  return a;
}

BlockGrid::BlockGrid(const Site& site, const Product& op, int tokens)
    : tokens_(tokens),
      bucket_rows_(site.bucket.rows),
      strips_(strips_of(site, op)),
      splits_(op.sorted.in == nullptr &&
              2 * divide_up(bucket_rows_, tokens) * divide_up(strips_, kBlockStrips) <= site.device->units) {}

void BlockGrid::run(const GpuCall& call, QuantizedArguments a,
                    const std::function<void(const QuantizedArguments&, Grid)>& launch) const {
  Grid grid = a.linear.grid(tokens_, kBlockStrips);
  grid.z = splits_ ? kSegments : 1;
  if (splits_) a.segment_sums = reinterpret_cast<float*>(call.scratch);
  launch(a, grid);
  if (splits_) call.stream->launch(add_segments, {a.linear.grid(kTokens, kBlockStrips), kAddThreads}, a);
}

}  // namespace lanefold::gpu
