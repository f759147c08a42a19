// Packing a matrix of 16-bit numbers.

#include "backends/gpu/kernels/packed_matrix.h"
#include "ops/noise.h"

namespace lanefold::gpu {
namespace {

constexpr int kPackThreads = 128;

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
KERNEL(kPackThreads) pack_row(PackArguments<Source> a) {
  await_inputs();
  const int depth = round_up(a.columns, kDepthUnit);
  for (int column = thread_index() * 8; column < depth; column += kPackThreads * 8) {
    const Chunk chunk = block_x() < a.rows && column < a.columns ? a.source(block_x(), column, a.columns) : Chunk{};
    UNROLL
    for (int j = 0; j < 8; ++j) a.packed[packed_index(a.first_row + block_x(), column + j, depth)] = chunk.at[j];
  }
}

template <class Source>
void pack_rows(Stream& stream, const Weight& weight, int first, int count, const Source& source, std::byte* to) {
  const int padding = first + count == weight.rows() ? round_up(weight.rows(), kTileSide) - weight.rows() : 0;
  stream.launch(pack_row<Source>, {{count + padding}, kPackThreads},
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

}  // namespace

HOST_ONLY const Layout kFragmentStrips{"fragment strips", stored_type, packed_bytes, pack};

}  // namespace lanefold::gpu
