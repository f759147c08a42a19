// Packing a quantised matrix. The host only undoes the file's format; a kernel puts the codes where lanes want them.

#include <future>
#include <thread>

#include "backends/gpu/kernels/quantized_matrix.h"
#include "ops/seeded_codes.h"

namespace lanefold::gpu {
namespace {

constexpr int kPackThreads = 128;
constexpr unsigned kUnpackingThreads = 8;  // enough to keep the bus busy

/// Unpacked rows in pinned host memory, with SeededCodes' members. Each is its codes, padded to whole slabs, and then
/// its floats in the order of UnpackedRow.
struct StagedCodes {
  std::byte* data;
  int depth;
  int groups;
  int blocks;

  LANEFOLD_PORTABLE size_t row_bytes() const { return round_up(depth + 4 * (2 * groups + 2 * blocks + 1), 16); }
  LANEFOLD_PORTABLE float* floats(int row) const { return reinterpret_cast<float*>(data + row * row_bytes() + depth); }

  DEVICE float scale(int row, int group) const { return floats(row)[group]; }
  DEVICE float offset(int row, int group) const { return floats(row)[groups + group]; }
  DEVICE float block_scale(int row, int block) const { return floats(row)[2 * groups + block]; }
  DEVICE float block_offset(int row, int block) const { return floats(row)[2 * groups + blocks + block]; }
  DEVICE float row_scale(int row) const { return floats(row)[2 * groups + 2 * blocks]; }

  void put(int row, const UnpackedRow& from) const {
    std::ranges::copy(from.codes, reinterpret_cast<uint8_t*>(data + row * row_bytes()));
    std::ranges::copy(from.scales, floats(row));
    std::ranges::copy(from.offsets, floats(row) + groups);
    std::ranges::copy(from.block_scales, floats(row) + 2 * groups);
    std::ranges::copy(from.block_offsets, floats(row) + 2 * groups + blocks);
    floats(row)[2 * groups + 2 * blocks] = from.row_scale;
  }
};

struct alignas(16) CodeRun {
  uint8_t at[16];
};

DEVICE CodeRun codes_from(const StagedCodes& source, int row, int column) {
  return *reinterpret_cast<const CodeRun*>(source.data + row * source.row_bytes() + column);
}

DEVICE CodeRun codes_from(const SeededCodes& source, int row, int column) {
  CodeRun run;
  UNROLL
  for (int i = 0; i < 16; ++i) run.at[i] = source.code(row, column + i);
  return run;
}

template <class Source>
struct PackArguments {
  Source source;
  SlabFormat format;
  int group;
  int centre;
  int rows;  // of the source
  int columns;
  std::byte* slabs;
  float* row_scales;  // null if the matrix has none
};

struct SlabCodes {
  alignas(16) uint8_t at[kTileSide][kSlabColumns];
};

DEVICE void pack_plane(const SlabCodes& codes, Plane plane, int lowest_bit, uint32_t* to) {
  for (int i = thread_index(); i < kHolders * plane.words(); i += kPackThreads) {
    const int holder = i % kHolders;
    uint32_t word = 0;
    for (int j = 0; j < 2 * plane.word_pairs(); ++j) {
      const int number = i / kHolders * 2 * plane.word_pairs() + j;
      const int in_tile = number % (2 * kTilePairs);
      const int row = FragmentLayout::row(holder, FragmentLayout::lane_row(in_tile));
      const int column = number / (2 * kTilePairs) * kTileSide + FragmentLayout::operand_column(holder, in_tile);
      word |= (codes.at[row][column] >> lowest_bit & ((1U << plane.bits) - 1)) << (j / 2 * plane.bits + j % 2 * 16);
    }
    to[plane.place(holder, i / kHolders)] = word;
  }
}

/// Packs the scales or the offsets, a thread to each. Those of padding are zero.
template <class Source>
DEVICE void pack_factors(const PackArguments<Source>& a, bool offsets, std::byte* to) {
  const int groups = a.format.groups;
  if (thread_index() >= kTileSide * groups) return;
  const int second = thread_index() % 2;
  const int group = thread_index() / 2 % groups;
  const int twin = thread_index() / 2 / groups;
  const int row = block_x() * kTileSide + twin + second * kTwins;
  const int column = block_y() * kSlabColumns + group * a.group;
  const bool present = row < a.rows && column < a.columns;

  float factor = 0;
  if (present) factor = a.source.scale(row, column / a.group);
  if (present && offsets) factor = a.source.offset(row, column / a.group) + a.centre * factor;
  if (!a.format.nested) {
    const float shortfall = a.format.levels == Levels::e4m3 ? kE4m3Shortfall : 1;
    return Destination{to, a.format.scale_type}.store(thread_index(), factor * shortfall);
  }
  to[(twin * groups + group) / 2 * 4 + second * 2 + group % 2] = static_cast<std::byte>(static_cast<int>(factor) + 128);
  if (group > 0) return;
  const int block = column / kBlockColumns;
  if (present) factor = offsets ? a.source.block_offset(row, block) : a.source.block_scale(row, block);
  Destination{to + kTileSide * groups, DType::f16}.store(2 * twin + second, factor);
}

template <class Source>
KERNEL(kPackThreads) pack_slab(PackArguments<Source> a) {
  await_inputs();
  auto& codes = shared_memory<SlabCodes>();
  const int row = block_x() * kTileSide + thread_index() / kSlabTiles;
  const int column = block_y() * kSlabColumns + thread_index() % kSlabTiles * kTileSide;
  CodeRun run = row < a.rows ? codes_from(a.source, row, column) : CodeRun{};
  UNROLL
  for (int i = 0; i < 16; ++i) run.at[i] = column + i < a.columns ? run.at[i] : 0;
  reinterpret_cast<CodeRun*>(codes.at)[thread_index()] = run;
  if (a.row_scales != nullptr && column == 0) a.row_scales[row] = row < a.rows ? a.source.row_scale(row) : 0;
  sync_block();

  const size_t index = static_cast<size_t>(block_x()) * divide_up(a.columns, kSlabColumns) + block_y();
  std::byte* slab = a.slabs + index * a.format.bytes;
  auto* words = reinterpret_cast<uint32_t*>(slab);
  pack_plane(codes, {a.format.bits == 6 ? 4 : a.format.bits}, 0, words);
  if (a.format.bits == 6) pack_plane(codes, {2}, 4, words + kHolders * Plane{4}.words());
  pack_factors(a, false, slab + a.format.code_bytes());
  if (a.format.offsets) pack_factors(a, true, slab + a.format.code_bytes() + a.format.scale_bytes());
}

class Packer {
 public:
  Packer(GpuBackend& backend, const Weight& weight, std::byte* to)
      : backend_(backend), weight_(weight), matrix_(weight), to_(to) {}

  Status pack() {
    const auto is_seeded_strips = [&](const WeightPart& part) {
      return part.source == WeightPart::Source::seeded && part.rows % kTileSide == 0;
    };
    if (!std::ranges::all_of(weight_.parts, is_seeded_strips)) {
      for (const Band& band : matrix_.bands) TRY(pack_from_host(band));
      return {};
    }
    auto band = matrix_.bands.begin();
    int first = 0;
    for (const WeightPart& part : weight_.parts) {
      if (first == band->first_row + band->rows) ++band;
      pack_rows(*band, first, part.rows, SeededCodes(band->scheme, part.seed, part.deviation));
      first += part.rows;
    }
    return {};
  }

 private:
  template <class Source>
  void pack_rows(const Band& band, int first, int count, const Source& source) {
    const SlabFormat format = SlabFormat::of(band.scheme);
    const size_t slabs_before = static_cast<size_t>((first - band.first_row) / kTileSide) * matrix_.slabs;
    float* row_scales = nullptr;
    if (matrix_.row_scales_offset) row_scales = reinterpret_cast<float*>(to_ + *matrix_.row_scales_offset) + first;
    backend_.stream().launch(pack_slab<Source>,
                             {{divide_up(count, kTileSide), matrix_.slabs}, kPackThreads, sizeof(SlabCodes)},
                             {source, format, band.scheme.group, centre_of(band.scheme), count, weight_.columns,
                              to_ + band.offset + slabs_before * format.bytes, row_scales});
  }

  void unpack(int row, UnpackedRow& to) const {
    auto part = weight_.parts.begin();
    for (; row >= part->rows; ++part) row -= part->rows;
    part->unpack(row, to);
  }

  void stage(const Band& band, int first, int count, const StagedCodes& staged) const {
    const auto threads = static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1U, kUnpackingThreads));
    const int share = divide_up(count, threads);
    std::vector<std::future<void>> tasks;
    for (int begin = 0; begin < count; begin += share) {
      tasks.push_back(std::async([&, begin] {
        UnpackedRow unpacked(band.scheme, weight_.columns);
        for (int row = begin; row < std::min(begin + share, count); ++row) {
          unpack(first + row, unpacked);
          staged.put(row, unpacked);
        }
      }));
    }
    for (std::future<void>& task : tasks) task.get();
  }

  Status pack_from_host(const Band& band) {
    const UnpackedRow sizes(band.scheme, weight_.columns);
    StagedCodes staged{.depth = matrix_.slabs * kSlabColumns,
                       .groups = static_cast<int>(sizes.scales.size()),
                       .blocks = static_cast<int>(sizes.block_scales.size())};
    const int batch = kTileSide * std::max(static_cast<int>(kStagingBytes / staged.row_bytes()) / kTileSide, 1);
    const int end = band.first_row + band.rows;
    for (int first = band.first_row; first < end; first += batch) {
      const int count = std::min(batch, end - first);
      staged.data = TRY(backend_.next_staging(count * staged.row_bytes()));
      stage(band, first, count, staged);
      weight_.release_rows(first, count);
      TRY(backend_.finish());  // the kernel that reads the other buffer, which is filled next
      pack_rows(band, first, count, staged);
    }
    return {};
  }

  GpuBackend& backend_;
  const Weight& weight_;
  BandedMatrix matrix_;
  std::byte* to_;
};

}  // namespace

BandedMatrix::BandedMatrix(const Weight& weight) : slabs(divide_up(weight.columns, kSlabColumns)) {
  int rows = 0;
  for (const WeightPart& part : weight.parts) {
    if (bands.empty() || bands.back().scheme != part.format->scheme) bands.push_back({part.format->scheme, rows});
    bands.back().rows += part.rows;
    rows += part.rows;
  }
  for (Band& band : bands) {
    band.offset = bytes;
    bytes += static_cast<size_t>(divide_up(band.rows, kTileSide)) * slabs * SlabFormat::of(band.scheme).bytes;
  }
  if (std::ranges::any_of(bands, [](const Band& band) { return band.scheme.row_scales; })) {
    row_scales_offset = std::exchange(bytes, bytes + sizeof(float) * round_up(rows, kTileSide));
  }
}

bool fits_slabs(const Weight& weight, int most_bands) {
  if (!weight.quantized()) return false;
  const BandedMatrix matrix(weight);
  return std::ssize(matrix.bands) <= most_bands && std::ranges::all_of(matrix.bands, [](const Band& band) {
           return band.first_row % kTileSide == 0 && SlabFormat::of(band.scheme).bytes <= kMaxSlabBytes;
         });
}

HOST_ONLY const Layout kSlabStrips{
    .name = "slab strips",
    .stored_type = [](const Weight&, DType operand_type) { return operand_type; },
    .bytes = [](const Weight& weight, DType) { return BandedMatrix(weight).bytes; },
    .pack = [](Backend& backend, const Weight& weight, DType,
               std::byte* to) { return Packer(static_cast<GpuBackend&>(backend), weight, to).pack(); },
    .keeps_codes = true};

}  // namespace lanefold::gpu
