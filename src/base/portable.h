#pragma once

// Marks a function that GPU kernels share with host code.
#if defined(__CUDACC__) || defined(__HIP__)
#define LANEFOLD_PORTABLE __host__ __device__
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
