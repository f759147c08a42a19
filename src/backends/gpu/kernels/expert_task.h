#pragma once

// How the waves of a mixture for a few rows share out its slabs.
//
// A block takes a few strips of several matrices, its parts. A wave streams a run of one part's segments, and sums them
// as the kernels for many rows do, so the bits are the grouped product's.

#include "backends/gpu/kernels/decode_input.h"
#include "backends/gpu/kernels/route.h"
#include "backends/gpu/kernels/slab_ring.h"

namespace lanefold::gpu {

/// The parts are the gate and the up of one choice, or else the downs of all of a row's choices.
enum class MoeHalf { gated, combined };

struct MoeArguments {
  LinearArguments linear;
  SlabFormat formats[2];  // of its two matrices; only the size, if they are plain
  RouteArguments route;
  bool input_is_passed_on;
  bool has_factors;
  int parts;
  int strips;       // of a block
  int column_bits;  // that count its outputs
  int waves;        // that multiply
  Runs runs;        // that a part's segments are cut into
  int tasks;
  int all_segments;  // of a matrix
  int slabs;         // of a strip
  int segment_slabs;
  int ring_bytes;

  // In shared memory: the norm's partial sums, the ballot, the rings, the segments' sums and the input.
  int rings_offset;
  int sums_offset;
  int input_offset;

  DEVICE Ballot ballot() const { return {&shared_memory<NormPartials>() + 1, route, block_z()}; }
};

LANEFOLD_PORTABLE constexpr int segments_in_strip(bool quantized) { return quantized ? kSegments : 1; }

/// One run of one part's segments, which count through the block's strips. It can be made before the experts are known.
template <DType kType, Formats kFormats, MoeHalf kHalf>
class ExpertTask {
  static constexpr bool kQuantized = kFormats != Formats::plain;

 public:
  using Ring = SlabRing<kQuantized ? kMaxSlabBytes : kPlainSlabBytes>;
  static constexpr int kStripSegments = segments_in_strip(kQuantized);

  /// Where the sums of a part's first segment lie in shared memory, in floats.
  DEVICE static int sums_of(const MoeArguments& a, int part) {
    return a.sums_offset / 4 + part * a.strips * kStripSegments * kTileSide;
  }
  DEVICE static int expert_of(const MoeArguments& a, int part) {
    return a.ballot().expert(kHalf == MoeHalf::combined ? part : block_y());
  }

  /// A wave's first.
  DEVICE ExpertTask(const MoeArguments& a, int wave) : ExpertTask(a, wave, wave < std::min(a.waves, a.tasks)) {}

  /// See SlabRing for `in_turn`.
  DEVICE Ring start(const MoeArguments& a, bool in_turn) const {
    const auto* matrix = reinterpret_cast<const std::byte*>(a.linear.matrix(is_up(), expert_of(a, part_)));
    const int bytes = a.formats[is_up()].bytes;
    return Ring(&shared_memory<std::byte>() + a.rings_offset + wave_index() * a.ring_bytes,
                matrix + static_cast<size_t>(first_slab_) * bytes, slab_count_, bytes, in_turn);
  }

  /// Does this task, whose ring has started, and then any that no other wave has. Only downs can outnumber the waves.
  DEVICE void run(const MoeArguments& a, Ring& ring, const InputRows& x) {
    if (index_ >= a.waves) return;
    while (true) {
      specialize<kFormats>(a.formats[is_up()],
                           [&](const SlabFormat format) INLINED { sum_segments(a, format, ring, {x.at(part_, 0)}); });
      if (kHalf == MoeHalf::gated || index_ + a.waves >= a.tasks) return;
      *this = ExpertTask(a, index_ + a.waves, true);
      ring = start(a, true);
    }
  }

 private:
  /// A fragment whose rows are all one input.
  struct RepeatedRow {
    const uint16_t* numbers;

    DEVICE const uint16_t* at(int /*row*/, int column) const { return numbers + column; }
  };

  DEVICE ExpertTask(const MoeArguments& a, int index, bool exists)
      : index_(index), part_(same_in_wave(static_cast<int>(static_cast<unsigned>(index) % a.parts))) {
    Run run = a.runs.at(static_cast<int>(static_cast<unsigned>(index) / a.parts));
    const int left = a.all_segments - block_x() * a.strips * kStripSegments - run.first;
    run.count = exists ? std::max(std::min(run.count, left), 0) : 0;
    const auto slab_of = [&](unsigned segment) {
      return static_cast<int>(segment / kStripSegments) * a.slabs + start_in_strip(a, segment % kStripSegments);
    };
    segments_ = {settled(run.first), settled(run.count)};
    first_slab_ = settled(block_x() * a.strips * a.slabs + slab_of(run.first));
    slab_count_ = settled(slab_of(run.first + run.count) - slab_of(run.first));
  }

  DEVICE bool is_up() const { return kHalf == MoeHalf::gated && part_ == 1; }
  DEVICE static int start_in_strip(const MoeArguments& a, unsigned segment) {
    return std::min(static_cast<int>(segment) * a.segment_slabs, a.slabs);
  }

  DEVICE void sum_segments(const MoeArguments& a, const SlabFormat& format, Ring& ring, RepeatedRow x) const {
    NO_UNROLL
    for (int segment = segments_.first; segment < segments_.first + segments_.count; ++segment) {
      Sums sums;
      const unsigned in_strip = static_cast<unsigned>(segment) % kStripSegments;
      NO_UNROLL
      for (int slab = start_in_strip(a, in_strip); slab < start_in_strip(a, in_strip + 1); ++slab) {
        const auto use = [&](int tile, const Left& weights) {
          multiply_add_narrow<kType>(sums, weights, x, slab * kSlabColumns + tile * kTileSide);
        };
        const std::byte* bytes = ring.oldest();
        if constexpr (kQuantized) {
          SlabReader<kType>(format).for_each_tile(bytes, use);
        } else {
          UNROLL
          for (int tile = 0; tile < kSlabTiles; ++tile) {
            use(tile, load_packed_left(reinterpret_cast<const uint16_t*>(bytes) + tile * kTileNumbers));
          }
        }
        ring.replace_oldest(format.bytes);
      }
      float* const to = &shared_memory<float>() + sums_of(a, part_) + segment * kTileSide;
      UNROLL
      for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
        if (sum_column(i) == 0) to[sum_row(i)] = sums.at[i];
      }
    }
  }

  int index_;
  int part_;
  Run segments_;
  int first_slab_;  // of the matrix
  int slab_count_;
};

}  // namespace lanefold::gpu
