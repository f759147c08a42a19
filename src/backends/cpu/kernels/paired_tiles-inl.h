// Products with f16 weights that put a Zen 4's adders to work beside its multipliers (Winograd, 1968):
//   x0 w0 + x1 w1  =  (x0 + w1) (x1 + w0)  -  x0 x1  -  w0 w1
// The last two terms, the crosses, are summed once for a row of inputs and once for a row of weights. Of every three
// inputs of a segment, two are paired so and one is multiplied plainly, which keeps both kinds of unit busy.
//
// All of it is in f32. So that neither side of a sum drowns the other, each row is first divided by its unit: the power
// of two below its root mean square.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_PAIRED_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_PAIRED_TILES_INL_H
#undef LANEFOLD_CPU_PAIRED_TILES_INL_H
#else
#define LANEFOLD_CPU_PAIRED_TILES_INL_H
#endif

#include "backends/cpu/kernels/plain_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Calls `use_triple(input)` for each three inputs of a segment, and `use_single(input)` for those that are left.
HWY_INLINE void for_each_triple(int inputs, const auto& use_triple, const auto& use_single) {
  int input = 0;
  for (; input + 3 <= inputs; input += 3) use_triple(input);
  for (; input < inputs; ++input) use_single(input);
}

/// A row of zeros has the unit 0, which makes its products exact. One that is not finite has an infinite unit.
HWY_INLINE Floats unit_of(Floats root_mean_square) { return hn::And(root_mean_square, hn::Inf(kFloats)); }
HWY_INLINE Floats inverse_of(Floats unit) { return hn::IfThenElseZero(unit > splat(0), splat(1) / unit); }

/// Fills in the PanelBalance of a panel whose weights are in place.
inline void measure_balance(const PanelShape& shape, std::byte* panel) {
  auto& balance = *reinterpret_cast<PanelBalance*>(panel);
  for (int output = 0; output < kPanelOutputs; output += kLanes) {
    Floats squares = splat(0);
    Floats crosses = splat(0);
    for (int first = 0; first < shape.inputs; first += kSegment) {
      const auto* weights = reinterpret_cast<const uint16_t*>(panel + shape.offset(output, first));
      const auto at = [&](int input) HWY_ATTR { return load_as<hwy::float16_t>(weights + input * kPanelOutputs); };
      const auto square = [&](int input) HWY_ATTR { return at(input) * at(input); };
      Floats segment_crosses = splat(0);
      for_each_triple(
          std::min(kSegment, shape.inputs - first),
          [&](int input) HWY_ATTR {
            squares += square(input) + square(input + 1) + square(input + 2);
            segment_crosses = hn::MulAdd(at(input), at(input + 1), segment_crosses);
          },
          [&](int input) HWY_ATTR { squares += square(input); });
      crosses += segment_crosses;
    }
    const Floats unit = unit_of(hn::Sqrt(squares / splat(static_cast<float>(shape.inputs))));
    hn::Store(unit, kFloats, balance.units + output);
    hn::Store(inverse_of(unit), kFloats, balance.inverses + output);
    hn::Store(crosses * inverse_of(unit) * inverse_of(unit), kFloats, balance.crosses + output);
  }
}

/// Divides a row of inputs by its unit, where it lies. `segment_of(input)` finds the segment that starts there.
inline RowBalance balance_row(int inputs, const auto& segment_of) {
  double squares = 0;  // those of bf16 inputs may be beyond f32
  double crosses = 0;
  for (int first = 0; first < inputs; first += kSegment) {
    const float* x = segment_of(first);
    const auto product = [&](int left, int right) HWY_ATTR { return double{x[left]} * x[right]; };
    for_each_triple(
        std::min(kSegment, inputs - first),
        [&](int i) HWY_ATTR {
          squares += product(i, i) + product(i + 1, i + 1) + product(i + 2, i + 2);
          crosses += product(i, i + 1);
        },
        [&](int i) HWY_ATTR { squares += product(i, i); });
  }
  const Floats unit = unit_of(splat(static_cast<float>(std::sqrt(squares / inputs))));
  const Floats inverse = inverse_of(unit);
  for (int first = 0; first < inputs; first += kSegment) {
    const Numbers x = segment_of(first);
    for_each_piece(std::min(kSegment, inputs - first),
                   [&](Piece piece) HWY_ATTR { x.store(piece, x[piece] * inverse); });
  }
  return {hn::GetLane(unit), static_cast<float>(crosses * hn::GetLane(inverse) * hn::GetLane(inverse))};
}

/// One input's weights for one vector of outputs, divided by their units. Those in f32 have been divided already.
template <class Stored>
HWY_INLINE Floats balanced_weights(const std::byte* weights, const PanelBalance& balance, int input, int v) {
  const Floats stored = load_as<Stored>(weights + (input * kPanelOutputs + v * kLanes) * sizeof(Stored));
  return std::is_same_v<Stored, float> ? stored : stored * hn::Load(kFloats, balance.inverses + v * kLanes);
}

/// Widening takes the multipliers' time, so for several tiles of rows it is done once.
inline void widen_segment(const std::byte* weights, const PanelBalance& balance, int inputs, float* to) {
  for (int input = 0; input < inputs; ++input) {
    for (int v = 0; v < kPanelOutputs / kLanes; ++v) {
      hn::Store(balanced_weights<hwy::float16_t>(weights, balance, input, v), kFloats,
                to + input * kPanelOutputs + v * kLanes);
    }
  }
}

template <class Stored, int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_paired_tile(const TileWork& given_work) {
  constexpr int kVectors = kPanelOutputs / kLanes;
  const TileWork work = given_work;
  const auto w = [&](int input, int v)
                     HWY_ATTR { return balanced_weights<Stored>(work.weights, *work.balance, input, v); };
  Tile<kRows, kVectors> tile;
  const auto add_triple = [&](int input) HWY_ATTR {
    unrolled<3>([&](int i) HWY_ATTR { work.prefetch<kRows>((input + i) * kCacheLine); });
    unrolled<kVectors>([&](int v) HWY_ATTR {
      const Floats weights[]{w(input, v), w(input + 1, v), w(input + 2, v)};
      unrolled<kRows>([&](int r) HWY_ATTR {
        const float* x = work.x + r * kSegmentStride + input;
        Floats& sum = tile.at(r, v);
        sum = zen4::multiply_add(zen4::add(weights[1], x[0]), zen4::add(weights[0], x[1]),
                                 zen4::multiply_add(weights[2], x[2], sum));
      });
    });
  };
  for_each_triple(work.inputs, add_triple, [&](int input) HWY_ATTR {
    tile.for_each([&](int r, int v, Floats& sum)
                      HWY_ATTR { sum = zen4::multiply_add(w(input, v), work.x[r * kSegmentStride + input], sum); });
  });
  work.add_to_totals(tile, 0);
}

template <class Stored>
constexpr TileKernels kPairedKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return TileKernels{multiply_paired_tile<Stored, kIndex + 1>...};
}(std::make_integer_sequence<int, kTileRows>());

/// Turns one row's totals for one panel into its products.
HWY_INLINE void unpair(RowBalance row, const PanelBalance& panel, float* totals) {
  for (int output = 0; output < kPanelOutputs; output += kLanes) {
    const Floats crosses = hn::Load(kFloats, panel.crosses + output) + splat(row.cross);
    const Floats balanced = hn::Load(kFloats, totals + output) - crosses;
    hn::Store(balanced * hn::Load(kFloats, panel.units + output) * splat(row.unit), kFloats, totals + output);
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
