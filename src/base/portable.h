#pragma once

// Marks a function that GPU kernels share with host code. The GPU build defines it on the command line.
#ifndef LANEFOLD_PORTABLE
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
