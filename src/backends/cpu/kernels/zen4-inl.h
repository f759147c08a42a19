// Instructions that take one factor from memory, the same for every lane.
//
// A compiler loads a factor that serves two vectors into a register. A Zen 4 starts only one 512-bit product a cycle,
// so it has loads to spare, and runs up to a tenth faster if each instruction loads for itself. Cores that start two
// would run out of loads.
//
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_ZEN4_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_ZEN4_INL_H
#undef LANEFOLD_CPU_ZEN4_INL_H
#else
#define LANEFOLD_CPU_ZEN4_INL_H
#endif

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

/// Other instruction sets compile nothing that calls the functions below.
constexpr bool kMayBeZen4 = HWY_TARGET == HWY_AVX3_ZEN4;

namespace zen4 {

template <class Vector>
HWY_INLINE Vector add(Vector left, const float& right) {
  Vector sum;
  asm("vaddps %2%{1to16%}, %1, %0" : "=v"(sum.raw) : "v"(left.raw), "m"(right));
  return sum;
}

template <class Vector>
HWY_INLINE Vector multiply_add(Vector left, const float& right, Vector sum) {
  asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "m"(right));
  return sum;
}

/// The sum stays in its register. Left to itself, GCC moves sums about until a full tile no longer fits.
template <class Vector>
HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector sum) {
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  return sum;
}

/// Each word is two bf16.
template <class Vector>
HWY_INLINE Vector add_pairs(Vector left, const float& right, Vector sum) {
  asm("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "m"(right));
  return sum;
}

template <class Levels, class Sums>
HWY_INLINE Sums add_quads(Levels left, const int8_t* quad, Sums sum) {
  asm("vpdpbusd %2%{1to16%}, %1, %0"
      : "+v"(sum.raw)
      : "v"(left.raw), "m"(*reinterpret_cast<const int8_t (*)[4]>(quad)));
  return sum;
}

/// The bytes of `right` are taken as signed.
template <class Levels, class Sums>
HWY_INLINE Sums add_quads(Levels left, Levels right, Sums sum) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
  return sum;
}

}  // namespace zen4

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
