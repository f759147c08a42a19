#pragma once

// Hints that change no result. Without them, AMD's compiler runs out of registers in attention.

#if defined(LANEFOLD_SIM_TARGET)
#define NO_UNROLL
#else
#define NO_UNROLL _Pragma("unroll 1")
#endif

namespace lanefold::gpu {

/// The value is in a register at this very point: what makes it is not put off, and what uses it is not hoisted.
template <class T>
DEVICE T pinned(T value) {
#if defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(value));
#endif
  return value;
}

/// For a value that every lane of the wave has, so that a branch on it is not compiled as if lanes could part ways.
DEVICE int same_in_wave(int value) {
#if defined(__HIP_DEVICE_COMPILE__)
  value = __builtin_amdgcn_readfirstlane(value);
#endif
  return value;
}

}  // namespace lanefold::gpu
