#pragma once

// Marks a function that GPU kernels share with host code.
#if defined(__CUDACC__)
#define LANEFOLD_PORTABLE __host__ __device__
#elif defined(__HIP__)  // which would stop inlining into a large kernel, and move the call's object out of registers
#define LANEFOLD_PORTABLE __host__ __device__ __attribute__((always_inline))
#else
#define LANEFOLD_PORTABLE
#endif

namespace lanefold {

template <class T>
LANEFOLD_PORTABLE constexpr T divide_up(T amount, T unit) {
  return (amount + unit - 1) / unit;
}

template <class T>
LANEFOLD_PORTABLE constexpr T round_up(T amount, T unit) {
  return divide_up(amount, unit) * unit;
}

}  // namespace lanefold
