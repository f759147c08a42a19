// Rounds the input of a quantised linear to bytes.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_INPUT_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_INPUT_RUNS_INL_H
#undef LANEFOLD_CPU_INPUT_RUNS_INL_H
#else
#define LANEFOLD_CPU_INPUT_RUNS_INL_H
#endif

#include "backends/cpu/kernels/code_dots-inl.h"
#include "backends/cpu/kernels/zen4-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Keeps the factor of a run of zeros finite.
constexpr float kLeastRunMagnitude = 1e-30F;

HWY_INLINE float largest_pair(const float* x) {
  Floats largest = splat(0);
  for (int i = 0; i < kRunInputs; i += kLanes) {
    const Floats numbers = hn::Load(kFloats, x + i);
    largest = hn::Max(largest, hn::Abs(numbers + hn::Reverse2(kFloats, numbers)));
  }
  return hn::ReduceMax(kFloats, largest);
}

/// For InputForm::runs. Levels reach further down than up, so the sign is chosen that gives the finer steps.
HWY_INLINE float signed_unit(const float* x) {
  Floats if_kept = splat(kLeastRunMagnitude);
  Floats if_negated = if_kept;
  Floats flaws = splat(0);
  HWY_UNROLL(8)
  for (int i = 0; i < kRunInputs; i += kLanes) {
    const Floats numbers = hn::Load(kFloats, x + i);
    const Floats up = i < kPairedInputs ? numbers * splat(127.0F / kTopPairedLevel) : numbers;
    const Floats down = numbers * splat(-127.0F / 128);
    if_kept = hn::Max(if_kept, hn::Max(up, down));
    if_negated = hn::Max(if_negated, hn::Neg(hn::Min(up, down)));
    flaws = hn::MulAdd(numbers, splat(0), flaws);
  }
  if (!hn::AllFalse(kFloats, hn::IsNaN(flaws))) return NAN;
  const float kept = hn::ReduceMax(kFloats, if_kept);
  const float negated = hn::ReduceMax(kFloats, if_negated);
  return std::copysign(std::min(kept, negated), negated - kept);
}

/// The number that level 127 stands for, in the `count` inputs that share a scale. NaN if one is not finite.
HWY_INLINE float unit_of(const float* x, int count, InputForm form) {
  if (form == InputForm::runs) return signed_unit(x);
  return std::max(largest_magnitude(x, count), kLeastRunMagnitude);
}

/// Rounds a run to multiples of `unit` / 127, and adds its levels to `sum`.
HWY_INLINE void quantize_run(const float* x, float unit, int64_t& sum, IntegerRun& to) {
  const hn::Rebind<int8_t, FloatTag> tag;
  const Floats factor = splat(127 / unit);
  Ints sums[2] = {hn::Zero(kInts), hn::Zero(kInts)};
  HWY_UNROLL(8)
  for (int i = 0; i < kRunInputs; i += kLanes) {
    const Ints levels = hn::NearestInt(hn::Load(kFloats, x + i) * factor);
    hn::StoreU(hn::DemoteTo(tag, levels), tag, to.levels + i);
    sums[i / (kRunInputs / 2)] += levels;
  }
  // The two halves' sums share one reduction, in 16 bits each.
  const int both = hn::ReduceSum(kInts, sums[0] + hn::ShiftLeft<16>(sums[1]));
  const int first = static_cast<int16_t>(both);
  const int second = (both - first) >> 16;
  sum += first + second;
  const float scale = to.scale = unit / 127;
  to.sums = {scale * static_cast<float>(first), scale * static_cast<float>(second), scale * static_cast<float>(sum)};
  to.lowerings = {-first, -second, -first - second};
  if constexpr (kMayBeZen4) {
    int pairing = 0;
    for (int i = 0; i < kPairedInputs / 2; ++i) pairing -= (to.levels[i] + 128) * to.levels[i + kPairedInputs / 2];
    to.pairing = pairing;
  }
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
