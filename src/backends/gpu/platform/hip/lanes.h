#pragma once

// cuda/lanes.h for AMD.

#include <hip/hip_runtime.h>

#include <cstdint>

#include "backends/gpu/platform/amd_layout.h"
#include "base/numbers.h"

#define KERNEL(threads) __global__ void __launch_bounds__(threads)
#define SHARING_KERNEL(threads, blocks) KERNEL(threads)
#define INLINED __attribute__((always_inline))
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

namespace lanefold::gpu {

// The width comes from the family, since warpSize is no constant expression. The host's pass takes the last branch.
#if defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define LANEFOLD_CDNA
using FragmentLayout = CdnaLayout;
#elif defined(__GFX9__)
using FragmentLayout = PlainLayout<64>;
#elif defined(__GFX12__)
using FragmentLayout = Rdna4Layout;
#elif defined(__GFX11__)
using FragmentLayout = Rdna3Layout;
#else
using FragmentLayout = PlainLayout<32>;
#endif

constexpr int kWaveLanes = FragmentLayout::kWaveLanes;
constexpr int kSharedBytes = 64 * 1024;
constexpr bool kCopiesOverlap = false;

DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
DEVICE int block_z() { return static_cast<int>(blockIdx.z); }
DEVICE int blocks_x() { return static_cast<int>(gridDim.x); }

template <class T>
DEVICE T& shared_memory() {
  extern __shared__ __attribute__((aligned(16))) unsigned char block_memory[];
  return *reinterpret_cast<T*>(block_memory);
}

DEVICE void sync_block() { __syncthreads(); }

DEVICE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class T>
DEVICE T exchange(T value, int mask) {
  int words[sizeof(T) / 4];
  __builtin_memcpy(words, &value, sizeof value);
  UNROLL
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(((thread_index() ^ mask) & (kWaveLanes - 1)) * 4, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

template <class T>
DEVICE T exchange_in_wave(T value, int mask) {
  return exchange(value, mask);
}

DEVICE int atomic_add(int* counter, int amount) { return atomicAdd(counter, amount); }
DEVICE void fence_device() { __threadfence(); }
DEVICE uint64_t read_clock() { return wall_clock64(); }
DEVICE void await_inputs() {}  // a kernel starts only when the one before has ended
DEVICE void await_inputs_alone() {}
DEVICE void let_next_start() {}
DEVICE void prefetch(const void* /*address*/) {}
DEVICE void prefetch_bytes(const void* /*first*/, int /*bytes*/) {}

/// An ordinary load and store. The compiler starts all the loads of an unrolled loop before it waits for the first.
DEVICE void copy_async(void* to, const void* from, bool present = true) {
  using Chunk = uint32_t __attribute__((ext_vector_type(4)));
  const Chunk chunk = *static_cast<const Chunk*>(from);
  *static_cast<Chunk*>(to) = present ? chunk : Chunk{};
}
DEVICE void stream_async(void* to, const void* from) { copy_async(to, from); }
DEVICE void commit_copies() {}
template <int kPending>
DEVICE void await_copies() {}

DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
DEVICE float fast_reciprocal_root(float x) { return __builtin_amdgcn_rsqf(x); }
DEVICE float fast_divide(float x, float divisor) { return x * __builtin_amdgcn_rcpf(divisor); }

DEVICE uint32_t to_halves(DType type, float low, float high) {
  const auto round = [&](float number) -> uint32_t {
    if (type == DType::f16) return __builtin_bit_cast(uint16_t, static_cast<_Float16>(number));
    const auto bits = __builtin_bit_cast(uint32_t, number);
    return __builtin_isnan(number) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return round(low) | round(high) << 16;
}

DEVICE float from_half(DType type, uint16_t bits) {
  return type == DType::bf16 ? __builtin_bit_cast(float, uint32_t{bits} << 16)
                             : static_cast<float>(__builtin_bit_cast(_Float16, bits));
}

template <DType kType>
DEVICE uint32_t multiply_add_halves(uint32_t a, uint32_t b, uint32_t c) {
  if constexpr (kType == DType::f16) {
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    const auto pair = [](uint32_t bits) { return __builtin_bit_cast(Pair, bits); };
    return __builtin_bit_cast(uint32_t, __builtin_elementwise_fma(pair(a), pair(b), pair(c)));
  } else {  // there is no such instruction for bf16
    const auto half = [&](int shift) {
      const auto number = [&](uint32_t bits) { return from_half(kType, static_cast<uint16_t>(bits >> shift)); };
      return __builtin_fmaf(number(a), number(b), number(c));
    };
    return to_halves(kType, half(0), half(16));
  }
}

DEVICE uint32_t spread_half(uint32_t pair, bool high) { return (high ? pair >> 16 : pair & 0xffff) * 0x10001; }
DEVICE uint32_t mask_onto(uint32_t word, uint32_t mask, uint32_t bits) { return (word & mask) | bits; }

DEVICE uint32_t look_up_bytes(const uint32_t (&table)[4], uint32_t nibbles) {
  uint32_t codes = (nibbles & 0xff) | (nibbles & 0xff00) << 8;
  codes |= codes << 4;  // each now begins a byte
  const uint32_t places = codes & 0x07070707;
  return __builtin_amdgcn_perm(__builtin_amdgcn_perm(table[3], table[2], places),
                               __builtin_amdgcn_perm(table[1], table[0], places),
                               mask_onto(codes >> 1, 0x04040404, 0x03020100));
}

}  // namespace lanefold::gpu
