#pragma once

// Hints that change no result. Without them, AMD's compiler runs out of registers in attention.

#if defined(LANEFOLD_SIM_TARGET)
#define UNROLL_BY(turns)
#else
#define LANEFOLD_PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(turns) LANEFOLD_PRAGMA(unroll turns)
#endif
#define NO_UNROLL UNROLL_BY(1)

namespace lanefold::gpu {

/// The value is in a register at this very point: what makes it is not put off, and what uses it is not hoisted.
template <class T>
DEVICE T pinned(T value) {
#if defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(value));
#endif
  return value;
}

/// For work that is done while waiting for the previous kernel, and that the compiler would put off until after.
DEVICE int settled(int value) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(value));
#endif
  return value;
}
DEVICE float settled(float value) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+f"(value));
#endif
  return value;
}

/// Whether same_in_wave() costs less than it saves even outside a loop, and lets lanes be absent.
#if defined(__HIP_DEVICE_COMPILE__)
constexpr bool kScalarsAreFree = true;
#else
constexpr bool kScalarsAreFree = false;
#endif

/// For a value that every lane of the wave has, so that a branch on it is not compiled as if lanes could part ways. All
/// lanes take part.
DEVICE int same_in_wave(int value) {
#if defined(__HIP_DEVICE_COMPILE__)
  value = __builtin_amdgcn_readfirstlane(value);
#elif defined(__CUDA_ARCH__)
  value = __shfl_sync(0xffffffff, value, 0);
#endif
  return value;
}

}  // namespace lanefold::gpu
