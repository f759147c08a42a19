// Packing a matrix, and looking up its rows.

#include "backends/gpu/kernels/packed_matrix.h"
#include "ops/noise.h"

namespace lanefold::gpu {
namespace {

constexpr int kThreads = 128;
/// Large enough that launches cost nothing beside the copying, and small enough to pin quickly.
constexpr size_t kStagingBytes = size_t{16} << 20;

struct alignas(16) Chunk {
  uint16_t at[8];
};

/// Rows in pinned host memory, which the kernel reads across the bus.
struct StagedRows {
  const Chunk* chunks;

  DEVICE Chunk operator()(int row, int column, int columns) const {
    return chunks[(static_cast<size_t>(row) * columns + column) / 8];
  }
};

struct SeededRows {
  uint32_t seed;
  float mean;
  float deviation;
  DType type;

  DEVICE Chunk operator()(int row, int column, int columns) const {
    Chunk chunk;
    UNROLL
    for (int j = 0; j < 8; ++j) {
      const float number = mean + deviation * seeded_number(seed, static_cast<uint32_t>(row) * columns + column + j);
      chunk.at[j] = static_cast<uint16_t>(to_halves(type, number, 0));
    }
    return chunk;
  }
};

template <class Source>
struct PackArguments {
  Source source;
  int first_row;  // in the matrix, of the source's row 0
  int rows;       // that the source has; blocks beyond them write zeros
  int columns;
  uint16_t* packed;
};

template <class Source>
KERNEL(kThreads) pack_row(PackArguments<Source> a) {
  await_inputs();
  const int depth = round_up(a.columns, kDepthUnit);
  for (int column = thread_index() * 8; column < depth; column += kThreads * 8) {
    const Chunk chunk = block_x() < a.rows && column < a.columns ? a.source(block_x(), column, a.columns) : Chunk{};
    UNROLL
    for (int j = 0; j < 8; ++j) a.packed[packed_index(a.first_row + block_x(), column + j, depth)] = chunk.at[j];
  }
}

template <class Source>
void pack_rows(Stream& stream, const Weight& weight, int first, int count, const Source& source, std::byte* to) {
  const int padding = first + count == weight.rows() ? round_up(weight.rows(), kTileSide) - weight.rows() : 0;
  stream.launch(pack_row<Source>, {{count + padding}, kThreads},
                {source, first, count, weight.columns, reinterpret_cast<uint16_t*>(to)});
}

Status pack_from_host(GpuBackend& backend, const Weight& weight, int first, int end, DType type, std::byte* to) {
  const size_t row_bytes = weight.columns * size_of(type);
  const auto batch = static_cast<int>(divide_up(kStagingBytes / 2, row_bytes));
  for (; first < end; first += batch) {
    const int count = std::min(batch, end - first);
    std::byte* staged = TRY(backend.next_staging(count * row_bytes));
    weight.read_rows(first, count, type, staged);
    weight.release_rows(first, count);
    TRY(backend.finish());  // the kernel that reads the other buffer, which is filled next
    pack_rows(backend.stream(), weight, first, count, StagedRows{reinterpret_cast<const Chunk*>(staged)}, to);
  }
  return {};
}

Status pack(Backend& any_backend, const Weight& weight, DType type, std::byte* to) {
  auto& backend = static_cast<GpuBackend&>(any_backend);
  int first = 0;
  for (const WeightPart& part : weight.parts) {
    // A seeded part of the other 16-bit type is rounded twice, which is left to the host.
    const bool seeded = part.source == WeightPart::Source::seeded && !part.format;
    if (seeded && (part.type == type || part.type == DType::f32)) {
      pack_rows(backend.stream(), weight, first, part.rows, SeededRows{part.seed, part.mean, part.deviation, type}, to);
    } else {
      TRY(pack_from_host(backend, weight, first, first + part.rows, type, to));
    }
    first += part.rows;
  }
  return {};
}

DType stored_type(const Weight& /*weight*/, DType operand_type) { return operand_type; }

size_t packed_bytes(const Weight& weight, DType type) {
  return size_of(type) * round_up(weight.rows(), kTileSide) * round_up(weight.columns, kDepthUnit);
}

struct EmbedArguments {
  const Row* rows;
  const uint16_t* table;
  DType type;
  int width;
  bool by_position;
  float scale;
  float* out;
};

KERNEL(kThreads) embed(EmbedArguments a) {
  await_inputs();
  const Row row = a.rows[block_x()];
  const int column = block_y() * kThreads + thread_index();
  if (column >= a.width) return;
  const size_t index = packed_index(a.by_position ? row.position : row.token, column, round_up(a.width, kDepthUnit));
  a.out[static_cast<size_t>(block_x()) * a.width + column] = from_half(a.type, a.table[index]) * a.scale;
}

struct EmbedKernel {
  static constexpr std::string_view kName = Embed::kName;
  static constexpr std::string_view kServes = "widths that are multiples of 8";
  static constexpr const Layout* kLayout = &kFragmentStrips;

  static bool accepts(const Embed& op, const Site& site) { return has_whole_chunks(site, op.table); }

  static void launch(const Embed& op, const GpuCall& call) {
    const PackedWeight table = call.matrix(op.table);
    const int width = width_of(call, op.out);
    call.stream->launch(embed, {{call.rows, divide_up(width, kThreads)}, kThreads},
                        {call.batch.rows, reinterpret_cast<const uint16_t*>(table.data), table.type, width,
                         op.by_position, op.scale, call.address<float>(op.out)});
  }
};

}  // namespace

HOST_ONLY const Layout kFragmentStrips{"fragment strips", stored_type, packed_bytes, pack};

std::vector<Port> packed_matrix_ports() { return {gpu_port<Embed, EmbedKernel>()}; }

}  // namespace lanefold::gpu
