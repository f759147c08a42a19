#pragma once

// cuda/lanes.h for the host.

#include <chrono>
#include <cmath>
#include <source_location>

#include "backends/gpu/platform/sim/block.h"
#include "backends/gpu/platform/sim/targets.h"
#include "base/numbers.h"

#define KERNEL(threads) void
#define SHARING_KERNEL(threads, blocks) void
#define INLINED __attribute__((noinline))  // which is quicker to compile
#define DEVICE inline
#define UNROLL

namespace lanefold::gpu {

using FragmentLayout = sim::Target::Layout;
constexpr int kWaveLanes = FragmentLayout::kWaveLanes;
constexpr bool kCopiesOverlap = sim::Target::kCopiesOverlap;
constexpr int kSharedBytes = sim::Target::kSharedBytes;

inline int thread_index() { return sim::place.thread; }
inline int block_x() { return sim::place.block.x; }
inline int block_y() { return sim::place.block.y; }
inline int block_z() { return sim::place.block.z; }
inline int blocks_x() { return sim::place.blocks.x; }

template <class T>
T& shared_memory() {
  return *reinterpret_cast<T*>(sim::place.shared);
}

inline void sync_block(std::source_location site = std::source_location::current()) {
  sim::meet(sim::Scope::block, site.line());
}
inline void sync_wave(std::source_location site = std::source_location::current()) {
  sim::meet(sim::Scope::wave, site.line());
}

template <class T, sim::Scope kScope = sim::Scope::group>
T exchange(T value, int mask, std::source_location site = std::source_location::current()) {
  T* values = static_cast<T*>(sim::mailbox(kScope));
  const int lanes = kScope == sim::Scope::group ? 32 : sim::Target::kWaveLanes;
  const int lane = thread_index() % lanes;
  sim::require(mask < lanes, "a shuffle reaches beyond its lanes");
  values[lane] = value;
  sim::meet(kScope, site.line());
  return values[lane ^ mask];
}

template <class T>
T exchange_in_wave(T value, int mask, std::source_location site = std::source_location::current()) {
  return exchange<T, sim::Scope::wave>(value, mask, site);
}

inline int atomic_add(int* counter, int amount) { return std::exchange(*counter, *counter + amount); }
inline void fence_device() {}  // one lane runs at a time
using sim::await_inputs;
inline void await_inputs_alone() { await_inputs(); }
inline void let_next_start() {}
inline void prefetch(const void* /*address*/) {}
inline void prefetch_bytes(const void* /*first*/, int /*bytes*/) {}
inline uint64_t read_clock() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

inline void copy_async(void* to, const void* from, bool present = true) {
  sim::start_copy(to, present ? from : nullptr);
}
inline void stream_async(void* to, const void* from) { copy_async(to, from); }
using sim::commit_copies;
template <int kPending>
void await_copies() {
  sim::await_copies(kPending);
}

inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_log2(float x) { return std::log2(x); }
inline float fast_reciprocal_root(float x) { return 1 / std::sqrt(x); }
inline float fast_divide(float x, float divisor) { return x / divisor; }

inline uint32_t to_halves(DType type, float low, float high) {
  const auto round = type == DType::bf16 ? to_bf16 : to_f16;
  return round(low) | uint32_t{round(high)} << 16;
}

inline float from_half(DType type, uint16_t bits) { return type == DType::bf16 ? from_bf16(bits) : from_f16(bits); }

template <DType kType>
[[gnu::noinline]] uint32_t multiply_add_halves(uint32_t a, uint32_t b, uint32_t c) {
  const auto half = [&](int shift) {
    const auto number = [&](uint32_t bits) { return from_half(kType, static_cast<uint16_t>(bits >> shift)); };
    return number(a) * number(b) + number(c);  // the product is exact
  };
  return to_halves(kType, half(0), half(16));
}

inline uint32_t spread_half(uint32_t pair, bool high) { return (high ? pair >> 16 : pair & 0xffff) * 0x10001; }
inline uint32_t mask_onto(uint32_t word, uint32_t mask, uint32_t bits) { return (word & mask) | bits; }

inline uint32_t look_up_bytes(const uint32_t (&table)[4], uint32_t nibbles) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i)
    bytes |= uint32_t{reinterpret_cast<const uint8_t*>(table)[nibbles >> 4 * i & 15]} << 8 * i;
  return bytes;
}

}  // namespace lanefold::gpu
