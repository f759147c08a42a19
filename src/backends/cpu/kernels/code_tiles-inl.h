// What the integer sums are made of: a block's work, its levels at hand, and a tile of sums.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_CODE_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_CODE_TILES_INL_H
#undef LANEFOLD_CPU_CODE_TILES_INL_H
#else
#define LANEFOLD_CPU_CODE_TILES_INL_H
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/kernels/code_dots-inl.h"
#include "backends/cpu/kernels/prefetch-inl.h"
#include "backends/cpu/kernels/zen4-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// How many vectors of outputs have a run in registers, which takes half of them.
constexpr int kHeldVectors = HWY_REGISTERS / 2 / kRunQuads;

/// With so many sums under way at once, their latency is hidden.
constexpr int kRowsAtOnce = 4;
constexpr int kVectorsAtOnce = std::min(kPanelOutputs / kLanes, 4);

/// Fewer rows do not repay an UnpackedBlock.
constexpr size_t kLeastUnpackedRows = 24;
constexpr int kTileVectors = 2;
constexpr int kTileOutputs = kTileVectors * kLanes;
constexpr int kLeastTileRows = 2;
constexpr int kMostTileRows = kTileSums / kTileVectors;

/// With 16 registers, a run that is held leaves each input to serve only one vector, and the totals crowd L1. Many rows
/// then go in tiles, each through a whole block.
constexpr bool kPrefersTiles = kHeldVectors == 1;

/// How many runs of each of `rows` lie together, so that the products read them in order.
constexpr size_t runs_together(size_t rows) { return kPrefersTiles && rows >= kLeastUnpackedRows ? kBlockRuns : 1; }

/// One run of consecutive rows.
template <class Run = IntegerRun>
struct RunOfRows {
  HWY_INLINE const Run& operator[](size_t row) const { return first[row * stride]; }

  const Run* first;
  size_t stride;
};

/// One block of one panel, for some rows.
struct BlockWork {
  const std::byte* codes;
  size_t runs;
  const Factors* factors;
  int group_shift;          // from an input of the block to its group
  int lift_shift;           // the logarithm of the lift, if that is whole
  const std::byte* inputs;  // in the scheme's form
  size_t rows;
  float* totals;  // [row][kPanelOutputs]
  bool tunes_for_zen4;

  HWY_INLINE const Factors& factors_at(size_t input) const { return factors[input >> group_shift]; }
  HWY_INLINE float* total(size_t row, size_t output) const { return totals + row * kPanelOutputs + output; }

  template <class Run = IntegerRun>
  HWY_INLINE RunOfRows<Run> x(size_t run, size_t row) const {
    const size_t together = runs_together(rows);
    return {reinterpret_cast<const Run*>(inputs) + run * (together == 1 ? rows : 1) + row * together, together};
  }

  /// The lift's part of a sum.
  HWY_INLINE Ints lowering(const IntegerRun& x, int part) const {
    return hn::Set(kInts, x.lowerings[part]) << hn::Set(kInts, lift_shift);
  }

  template <int kBits>
  HWY_INLINE void prefetch(size_t run) const {
    prefetch_ahead(codes + run * kBits * kLineBytes, kBits * kLineBytes);
  }

  /// Each step of a tile asks for its share of a later tile's inputs, which the hardware fetches too late.
  template <int kTileRows>
  HWY_INLINE void prefetch_inputs(size_t run, size_t row, size_t output) const {
    constexpr int kShare = divide_up(kTileRows * kTileOutputs, kPanelOutputs);
    if constexpr (kPrefersTiles) {
      const IntegerRun* wanted = x(0, row + 2 * kTileRows).first + (output / kTileOutputs * kBlockRuns + run) * kShare;
      unrolled<kShare>([&](int i) HWY_ATTR { hwy::Prefetch(wanted + i); });
    }
  }
};

/// A group's factors for one vector of outputs.
struct GroupTerm {
  HWY_INLINE GroupTerm(const Factors& factors, size_t output)
      : scale(hn::Load(kFloats, factors.scales + output)), offset(hn::Load(kFloats, factors.offsets + output)) {}

  HWY_INLINE void add_to(float* total, Ints products, float x_scale, float x_sum) const {
    add_to(total, products, x_scale, hn::MulAdd(offset, splat(x_sum), hn::Load(kFloats, total)));
  }

  HWY_INLINE void add_to(float* total, Ints products, float x_scale, Floats before) const {
    hn::Store(hn::MulAdd(hn::ConvertTo(kFloats, products), scale * splat(x_scale), before), kFloats, total);
  }

  Floats scale;
  Floats offset;
};

template <int kRows, int kVectors>
HWY_INLINE void for_each_sum(const auto& visit) {
  unrolled<kVectors>([&](int v) HWY_ATTR { unrolled<kRows>([&](int r) HWY_ATTR { visit(r, v); }); });
}

/// The levels of one run, for the vectors of outputs from `output`.
template <class Format>
struct StoredRun {
  HWY_INLINE Bytes operator()(int v, int quad) const { return Format::levels(codes, run, output + v * kLanes, quad); }

  const std::byte* codes;
  size_t run;
  size_t output;
};

/// The same, in registers.
class HeldRun {
 public:
  template <class Format>
  HWY_INLINE explicit HeldRun(StoredRun<Format> stored) {
    for_each_sum<kRunQuads, kHeldVectors>([&](int quad, int v) HWY_ATTR { levels_[v][quad] = stored(v, quad); });
  }
  HWY_INLINE Bytes operator()(int v, int quad) const { return levels_[v][quad]; }

 private:
  Bytes levels_[kHeldVectors][kRunQuads];
};

/// The levels of a whole block, in L1.
class UnpackedBlock {
 public:
  template <class Format>
  HWY_INLINE UnpackedBlock(const BlockWork& work, Format /*format*/) {
    for (size_t run = 0; run < work.runs; ++run) {
      work.prefetch<Format::kBits>(run);
      for (int v = 0; v < kPanelOutputs / kLanes; ++v) {
        unrolled<kRunQuads>(
            [&](int quad) HWY_ATTR { levels_[run][quad][v] = Format::levels(work.codes, run, v * kLanes, quad); });
      }
    }
  }

  /// As StoredRun.
  HWY_INLINE auto at(size_t run, size_t output) const {
    return [first = &levels_[run][0][output / kLanes]](int v, int quad)
               HWY_ATTR { return first[quad * kPanelOutputs / kLanes + v]; };
  }

 private:
  Bytes levels_[kBlockRuns][kRunQuads][kPanelOutputs / kLanes];
};

/// Calls `add<rows>(row, output)` for tiles of kFullRows, and then for the smallest. A tile's inputs and totals stay in
/// L1 for the whole block.
template <int kFullRows>
HWY_INLINE void for_each_tile(size_t rows, const auto& add) {
  size_t row = 0;
  for (; row + kFullRows <= rows; row += kFullRows) {
    for (size_t output = 0; output < kPanelOutputs; output += kTileOutputs)
      add.template operator()<kFullRows>(row, output);
  }
  for (; row < rows; row += kLeastTileRows) {
    for (size_t output = 0; output < kPanelOutputs; output += kTileOutputs)
      add.template operator()<kLeastTileRows>(row, output);
  }
}

/// Calls `Sums::add_tile<rows, vectors>(work, row, output, levels_at)` for each tile of an UnpackedBlock.
template <class Sums, int kFullRows>
HWY_INLINE void add_unpacked_tiles(const BlockWork& work, size_t rows) {
  const UnpackedBlock block(work, typename Sums::Format());
  // The rows push the next block out of L2, so each tile asks for a line of it again.
  const size_t block_bytes = kBlockRuns * Sums::Format::kBits * kLineBytes;
  size_t asked = 0;
  for_each_tile<kFullRows>(rows, [&]<int kTileRows>(size_t row, size_t output) HWY_ATTR {
    prefetch_address(reinterpret_cast<uintptr_t>(work.codes) + block_bytes + asked++ * kCacheLine % (2 * block_bytes));
    Sums::template add_tile<kTileRows, kTileVectors>(work, row, output, [&](size_t run) HWY_ATTR {
      work.prefetch_inputs<kTileRows>(run, row, output);
      return block.at(run, output);
    });
  });
}

/// The same for one tile, whose codes are unpacked as they are used.
template <class Sums, int kTileRows, int kVectors>
HWY_INLINE void add_stored_tile(const BlockWork& work, size_t row, size_t output) {
  Sums::template add_tile<kTileRows, kVectors>(work, row, output, [&](size_t run) HWY_ATTR {
    if (row == 0 && output == 0) work.prefetch<Sums::Format::kBits>(run);
    return StoredRun<typename Sums::Format>{work.codes, run, output};
  });
}

/// Unpacks first if there are rows enough.
template <class Sums, int kFullRows>
HWY_INLINE void add_tiles(const BlockWork& work, size_t rows) {
  if (work.rows >= kLeastUnpackedRows) {
    add_unpacked_tiles<Sums, kFullRows>(work, rows);
  } else {
    for_each_tile<kRowsAtOnce>(rows, [&]<int kTileRows>(size_t row, size_t output) HWY_ATTR {
      add_stored_tile<Sums, kTileRows, kTileVectors>(work, row, output);
    });
  }
}

template <int kRows, int kVectors, class Sum = Partials>
struct PartialTile {
  HWY_INLINE PartialTile() {
    for_each_sum<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = no_partials<Sum>(); });
  }

  template <int kQuads, bool kZen4 = false>
  HWY_INLINE void add(const auto& levels, RunOfRows<> x, int first_quad) {
    HWY_UNROLL(8)
    for (int quad = first_quad; quad < first_quad + kQuads; ++quad) {
      Bytes own[kVectors];
      unrolled<kVectors>([&](int v) HWY_ATTR { own[v] = levels(v, quad); });
      HWY_UNROLL(12)
      for (int r = 0; r < kRows; ++r) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          if constexpr (kZen4) {
            sums[r][v] = zen4::add_quads(own[v], x[r].levels + 4 * quad, sums[r][v]);
          } else {
            sums[r][v] = add_quad(sums[r][v], own[v], x[r].levels + 4 * quad);
          }
        }
      }
    }
  }

  Sum sums[kRows][kVectors];
};

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
