// Products with f16 weights that put a Zen's adders to work beside its multipliers (Winograd, 1968):
//   x0 w0 + x1 w1  =  (x0 + w1) (x1 + w0)  -  x0 x1  -  w0 w1
// The last two terms, the crosses, are summed here, once for a row of inputs and once for a row of weights. The first
// is in zen3_tiles-inl.h and zen4_tiles-inl.h. They leave some inputs unpaired, which keeps both kinds of unit busy.
//
// All of it is in f32. So that neither side of a sum drowns the other, each row is first divided by its unit: the power
// of two below its root mean square.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_BALANCES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_BALANCES_INL_H
#undef LANEFOLD_CPU_BALANCES_INL_H
#else
#define LANEFOLD_CPU_BALANCES_INL_H
#endif

#include "backends/cpu/kernels/plain_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// One pair of inputs is taken from each period. Neighbouring vectors of outputs may take turns at which.
constexpr int kPairPeriod = kMayBeZen4 ? 3 : 4;
constexpr int kPairTurns = kPairPeriod / 2;

/// Calls `use(input)` for each input of a segment that vector `v` of a panel pairs with the next.
HWY_INLINE void for_each_pair(int inputs, int v, const auto& use) {
  for (int first = 0; first + kPairPeriod <= inputs; first += kPairPeriod) use(first + v % kPairTurns * 2);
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
      const int count = std::min(kSegment, shape.inputs - first);
      const auto* weights = reinterpret_cast<const uint16_t*>(panel + shape.offset(output, first));
      const auto at = [&](int input) HWY_ATTR { return load_as<hwy::float16_t>(weights + input * kPanelOutputs); };
      for (int i = 0; i < count; ++i) squares += at(i) * at(i);
      Floats of_segment = splat(0);
      for_each_pair(count, output / kLanes,
                    [&](int i) HWY_ATTR { of_segment = hn::MulAdd(at(i), at(i + 1), of_segment); });
      crosses += of_segment;
    }
    const Floats unit = unit_of(hn::Sqrt(squares / splat(static_cast<float>(shape.inputs))));
    hn::Store(unit, kFloats, balance.units + output);
    hn::Store(inverse_of(unit), kFloats, balance.inverses + output);
    hn::Store(crosses * inverse_of(unit) * inverse_of(unit), kFloats, balance.crosses + output);
  }
}

/// Divides a segment by its row's unit, and adds its crosses for each turn. `x` has zeros up to a whole vector.
HWY_INLINE void balance_segment(float* x, int inputs, Floats inverse, std::array<double, kPairTurns>& crosses) {
  Floats products = splat(0);
  for (int i = 0; i < inputs; i += kLanes) {
    const Floats numbers = hn::Load(kFloats, x + i) * inverse;
    products = hn::MulAdd(numbers, hn::Reverse2(kFloats, numbers), products);
    hn::Store(numbers, kFloats, x + i);
  }
  float lanes[kLanes];
  hn::StoreU(products, kFloats, lanes);
  for (int turn = 0; turn < kPairTurns; ++turn) {
    float sum = 0;
    if constexpr (kLanes % kPairPeriod == 0) {
      for_each_pair(kLanes, turn, [&](int i) HWY_ATTR { sum += lanes[i]; });
    } else {
      for_each_pair(inputs, turn, [&](int i) HWY_ATTR { sum += x[i] * x[i + 1]; });
    }
    crosses[turn] += sum;
  }
}

/// Writes a row of inputs divided by its unit, in whole vectors.
inline HWY_FLATTEN RowBalance balance_row(Numbers row, int inputs, float* x) {
  const hn::Repartition<double, FloatTag> doubles;  // the squares of bf16 inputs may be beyond f32
  auto squares = hn::Zero(doubles);
  for_each_piece(inputs, [&](Piece piece) HWY_ATTR {
    const Floats numbers = row[piece];
    const auto lower = hn::PromoteLowerTo(doubles, numbers);
    const auto upper = hn::PromoteUpperTo(doubles, numbers);
    squares += hn::MulAdd(lower, lower, upper * upper);
    hn::Store(numbers, kFloats, x + piece.first);
  });
  const Floats unit = unit_of(splat(static_cast<float>(std::sqrt(hn::ReduceSum(doubles, squares) / inputs))));
  std::array<double, kPairTurns> crosses{};
  for (int first = 0; first < inputs; first += kSegment)
    balance_segment(x + first, std::min(kSegment, inputs - first), inverse_of(unit), crosses);

  RowBalance balance{.unit = hn::GetLane(unit)};
  for (int turn = 0; turn < kPairTurns; ++turn) balance.crosses[turn] = static_cast<float>(crosses[turn]);
  return balance;
}

/// One input's weights for one vector of outputs, divided by their units. Those in f32 have been divided already.
template <class Stored>
HWY_INLINE Floats balanced_weights(const std::byte* weights, const PanelBalance& balance, int input, int v) {
  const Floats stored = load_as<Stored>(weights + (input * kPanelOutputs + v * kLanes) * sizeof(Stored));
  return std::is_same_v<Stored, float> ? stored : stored * hn::Load(kFloats, balance.inverses + v * kLanes);
}

/// Turns a row's totals for vector `v` of a panel into its products.
HWY_INLINE Floats unpair(const RowBalance& row, const PanelBalance& panel, int v, Floats totals) {
  const Floats crosses = hn::Load(kFloats, panel.crosses + v * kLanes) + splat(row.crosses[v % kPairTurns]);
  return (totals - crosses) * hn::Load(kFloats, panel.units + v * kLanes) * splat(row.unit);
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
