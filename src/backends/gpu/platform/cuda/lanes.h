#pragma once

// CUDA's threads, barriers, copies and number conversions.

#include <cuda_fp16.h>

#include <cstdint>

#include "backends/gpu/platform/mma_layout.h"
#include "base/numbers.h"

#define KERNEL(threads) __global__ void __launch_bounds__(threads)
/// For a kernel whose registers must leave room for this many blocks on a multiprocessor.
#define SHARING_KERNEL(threads, blocks) __global__ void __launch_bounds__(threads, blocks)
/// Follows the parameters of a lambda that is called from several places and must be compiled anew in each.
#define INLINED __attribute__((always_inline))
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

namespace lanefold::gpu {

/// These two are for device code alone, since one AMD library holds kernels of both widths. A launcher asks the Device.
using FragmentLayout = MmaLayout;
constexpr int kWaveLanes = FragmentLayout::kWaveLanes;
/// Whether copy_async returns before its data has come. If not, a deep ring only wastes shared memory.
constexpr bool kCopiesOverlap = true;
/// What a block can count on having, on every device of the platform. Compute capability 8.6 has the least.
constexpr int kSharedBytes = 99 * 1024;

DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
DEVICE int block_z() { return static_cast<int>(blockIdx.z); }
DEVICE int blocks_x() { return static_cast<int>(gridDim.x); }

/// The block's shared memory, of the size that the launch gave. It holds anything at first.
template <class T>
DEVICE T& shared_memory() {
  extern __shared__ __align__(1024) unsigned char block_memory[];
  return *reinterpret_cast<T*>(block_memory);
}

DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_wave() { __syncwarp(); }

/// The value of lane (this lane ^ mask), within a group of 32 lanes that all take part.
template <class T>
DEVICE T exchange(T value, int mask) {
  return __shfl_xor_sync(0xffffffff, value, mask);
}

/// The same within a wave whose lanes all take part.
template <class T>
DEVICE T exchange_in_wave(T value, int mask) {
  return exchange(value, mask);
}

/// Gives the value before the addition.
DEVICE int atomic_add(int* counter, int amount) { return atomicAdd(counter, amount); }
/// Orders this thread's accesses to device memory, as other blocks see them.
DEVICE void fence_device() { __threadfence(); }

/// The next kernel may start beside this one, once every block has come here or to await_inputs().
DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Every kernel calls this before it writes anything, or reads anything but weights, the batch and what earlier steps
/// wrote. Until then it may be running beside the kernels launched before it, and from here on the next one may start
/// beside it.
DEVICE void await_inputs() {
  let_next_start();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The same, but that the next kernel starts only at a later let_next_start(). That one can then read this one's inputs
/// before its own wait, once it has called fence_device(), or by volatile loads.
DEVICE void await_inputs_alone() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
/// The policy for bytes that are read once, which should be the first to leave the cache.
DEVICE uint64_t read_once() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

/// Prefetches such bytes, in aligned multiples of 16, where the device has an engine for that.
DEVICE void prefetch_bytes([[maybe_unused]] const void* first, [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(first), "r"(bytes),
               "l"(read_once()));
#endif
}

/// Counts at a steady rate, alike on all multiprocessors.
DEVICE uint64_t read_clock() {
  uint64_t ticks;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ticks));
  return ticks;
}

DEVICE uint32_t shared_address(const void* pointer) { return static_cast<uint32_t>(__cvta_generic_to_shared(pointer)); }

/// Starts copying 16 aligned bytes from device memory to shared memory, or writing zeros if not `present`.
DEVICE void copy_async(void* to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0));
}
/// The same for bytes that are read once. `to` must not be the sum of a lane's part and a part that varies for the
/// whole wave: CUDA 13.0 compiles that into an illegal instruction for sm_90. tests/hardware/test_cuda.py looks for it.
DEVICE void stream_async(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "l"(read_once()));
}
/// Closes a group of this thread's copies.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }
/// Waits until at most the last kPending of this thread's groups are unfinished.
template <int kPending>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// These are good to about 2^-22, and the same in every kernel. 2^-inf is 0, and 2^0 is 1.
DEVICE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
DEVICE float fast_log2(float x) { return __log2f(x); }
DEVICE float fast_reciprocal_root(float x) { return rsqrtf(x); }
/// Good to 2 units in the last place. Gives 0 for a divisor beyond 2^126.
DEVICE float fast_divide(float x, float divisor) { return __fdividef(x, divisor); }

/// Two numbers rounded to f16 or bf16, the first in the low half.
DEVICE uint32_t to_halves(DType type, float low, float high) {
  uint32_t bits;
  if (type == DType::bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}

DEVICE float from_half(DType type, uint16_t bits) {
  return type == DType::bf16 ? __uint_as_float(uint32_t{bits} << 16) : __half2float(__ushort_as_half(bits));
}

/// a * b + c on both halves of each word, rounded once.
template <DType kType>
DEVICE uint32_t multiply_add_halves(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  if constexpr (kType == DType::bf16) {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

/// One half of `pair`, twice. The instruction that uses it can do this at no cost.
DEVICE uint32_t spread_half(uint32_t pair, bool high) {
  uint32_t result;
  if (high) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, high}; }" : "=r"(result) : "r"(pair));
  } else {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {low, low}; }" : "=r"(result) : "r"(pair));
  }
  return result;
}

/// word & mask | bits, as one instruction.
DEVICE uint32_t mask_onto(uint32_t word, uint32_t mask, uint32_t bits) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

/// The bytes of `table` that the lowest four nibbles name.
DEVICE uint32_t look_up_bytes(const uint32_t (&table)[4], uint32_t nibbles) {
  const uint32_t places = nibbles & 0x7777;
  return __byte_perm(__byte_perm(table[0], table[1], places), __byte_perm(table[2], table[3], places),
                     mask_onto(nibbles >> 1, 0x4444, 0x3210));
}

}  // namespace lanefold::gpu
