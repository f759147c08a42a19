// One segment of one panel of plain numbers, times a few rows.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_PLAIN_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_PLAIN_TILES_INL_H
#undef LANEFOLD_CPU_PLAIN_TILES_INL_H
#else
#define LANEFOLD_CPU_PLAIN_TILES_INL_H
#endif

#include <hwy/cache_control.h>

#include <bit>

#include "backends/cpu/kernels/prefetch-inl.h"
#include "backends/cpu/kernels/scratch.h"
#include "backends/cpu/kernels/zen4-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

constexpr int kSegment = LinearScratch::kSegment;
constexpr int kSegmentStride = LinearScratch::kSegmentStride;
constexpr int kBlockOutputs = LinearScratch::kBlockOutputs;

/// A full tile is two vectors wide, so that each widened weight serves as many rows as fit.
constexpr int kTileRows = kTileSums / 2;

// A format adds one step of a panel to a tile: kInputs inputs, which are kWords words of each row of `x`.

template <class Stored>
struct Widened {
  static constexpr int kInputs = 1;
  static constexpr int kWords = 1;
  static constexpr size_t kOutputBytes = sizeof(Stored);

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return load_as<Stored>(weights + v * kLanes * kOutputBytes); });
  }
};

constexpr hn::Repartition<hwy::bfloat16_t, FloatTag> kBf16Pairs;

struct WidenedBf16 {
  static constexpr int kInputs = 2;
  static constexpr int kWords = 2;
  static constexpr size_t kOutputBytes = 4;

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    const auto pairs = [&](int v) HWY_ATTR {
      return hn::BitCast(kBf16Pairs, load_as<float>(weights + v * kLanes * kOutputBytes));
    };
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return hn::PromoteEvenTo(kFloats, pairs(v)); });
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride + 1]; },
             [&](int v) HWY_ATTR { return hn::PromoteOddTo(kFloats, pairs(v)); });
  }
};

/// Only for instruction sets that have the dot, which uses one sum where Highway's emulation needs two.
struct DottedBf16 {
  static constexpr int kInputs = 2;
  static constexpr int kWords = 1;
  static constexpr size_t kOutputBytes = 4;

  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    tile.add([&](int r) HWY_ATTR { return x[r * kSegmentStride]; },
             [&](int v) HWY_ATTR { return load_as<float>(weights + v * kLanes * kOutputBytes); },
             [](Floats a, Floats b, Floats sum) HWY_ATTR {
               Floats unused = splat(0);
               return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kBf16Pairs, a), hn::BitCast(kBf16Pairs, b),
                                                    sum, unused);
             });
  }
};

struct Zen4Bf16 : DottedBf16 {
  static HWY_INLINE void step(auto& tile, const float* x, const std::byte* weights) {
    tile.for_each([&](int r, int v, Floats& sum) HWY_ATTR {
      sum = zen4::add_pairs(load_as<float>(weights + v * kLanes * kOutputBytes), x[r * kSegmentStride], sum);
    });
  }
};

/// One segment of one panel, for one tile's rows.
struct TileWork {
  const float* x;
  const std::byte* weights;
  int inputs;
  float* totals;
  bool starts_totals;
  const std::byte* wanted_next;  // as many bytes as the weights take are prefetched from here
  const PanelBalance* balance;   // for paired products

  template <int kRows>
  HWY_INLINE void prefetch(size_t offset) const {
    if constexpr (kRows <= kTileRows / 2) {
      prefetch_line_ahead(weights + offset);  // so few rows wait for memory
    } else {
      hwy::Prefetch(wanted_next + offset);
    }
  }

  HWY_INLINE void add_to_totals(auto& tile, int first_output) const {
    float* first = totals + first_output;
    if (!starts_totals) {
      tile.for_each([&](int r, int v, Floats& sum)
                        HWY_ATTR { sum += hn::Load(kFloats, first + r * kBlockOutputs + v * kLanes); });
    }
    tile.store(first, kBlockOutputs);
  }
};

template <class Format, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const TileWork& work) {
  constexpr int kVectors = std::min<int>(kPanelOutputs / kLanes, std::bit_floor(unsigned{kTileSums / kRows}));
  constexpr size_t kStepBytes = kPanelOutputs * Format::kOutputBytes;
  const size_t steps = divide_up(work.inputs, Format::kInputs);
  for (int first = 0; first < kPanelOutputs; first += kVectors * kLanes) {
    Tile<kRows, kVectors> tile;
    const std::byte* weights = work.weights + first * Format::kOutputBytes;
    for (size_t step = 0; step < steps; ++step) {
      for (size_t line = 0; line < kStepBytes; line += kCacheLine) work.prefetch<kRows>(step * kStepBytes + line);
      Format::step(tile, work.x + step * Format::kWords, weights + step * kStepBytes);
    }
    work.add_to_totals(tile, first);
  }
}

using TileKernel = void (*)(const TileWork&);
using TileKernels = std::array<TileKernel, kTileRows>;  // by the number of rows, less one

template <class Format>
constexpr TileKernels kTileKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return TileKernels{multiply_tile<Format, kIndex + 1>...};
}(std::make_integer_sequence<int, kTileRows>());

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
