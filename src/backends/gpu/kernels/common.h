#pragma once

// Loops, reductions and stores that many kernels share.

#include <algorithm>
#include <cmath>

#include "backends/gpu/kernels/ports.h"
#include "backends/gpu/platform/platform.h"

namespace lanefold::gpu {

/// Sums run over groups of this many lanes whatever the wave's width, so that their trees are the same on all devices.
constexpr int kGroupLanes = 32;
constexpr float kInfinity = INFINITY;
constexpr float kLog2E = 1.442695041F;

// A thread's index is never negative; dividing it as unsigned tells the compiler so.
DEVICE int wave_index() {
  const auto index = static_cast<int>(static_cast<unsigned>(thread_index()) / kWaveLanes);
  return kScalarsAreFree ? same_in_wave(index) : index;
}
DEVICE int lane_index() { return thread_index() & (kWaveLanes - 1); }

DEVICE float fast_exp(float x) { return fast_exp2(x * kLog2E); }

struct Sum {
  template <class T>
  DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  template <class T>
  DEVICE T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

/// Combines the values of kLanes neighbouring lanes, and gives the result to each.
template <int kLanes = kGroupLanes, class T, class Combine>
DEVICE T across_lanes(T value, Combine combine) {
  UNROLL
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = combine(value, exchange(value, mask));
  return value;
}

/// Combines the values of the lanes that share a row of a matrix tile.
template <class Combine>
DEVICE float across_row(float value, Combine combine) {
  UNROLL
  for (int mask = FragmentLayout::kRowLanes / 2; mask > 0; mask /= 2) {
    value = combine(value, exchange_in_wave(value, mask * FragmentLayout::kRowLaneStep));
  }
  return value;
}

/// Shared memory for combining one value from each of a block's threads, all of which get the result.
template <int kThreads>
struct BlockReducer {
  static constexpr int kGroups = kThreads / kGroupLanes;
  uint64_t slots[kGroups];

  template <class T, class Combine>
  DEVICE T reduce(T value, Combine combine) {
    T* partials = reinterpret_cast<T*>(slots);
    value = across_lanes(value, combine);
    if (thread_index() % kGroupLanes == 0) partials[thread_index() / kGroupLanes] = value;
    sync_block();
    value = across_lanes<kGroups>(partials[thread_index() % kGroups], combine);
    sync_block();
    return value;
  }
};

/// Shares [0, count) among kThreads threads, and calls use(i, load(i)) in rising order. A thread makes kBatch loads
/// before it uses the first, so that it waits for memory once for all of them.
template <int kThreads, int kBatch, class Load, class Use>
DEVICE void for_each_loaded(int count, Load load, Use use) {
  for (int first = thread_index(); first < count; first += kThreads * kBatch) {
    decltype(load(0)) items[kBatch] = {};
    UNROLL
    for (int j = 0; j < kBatch; ++j) {
      if (first + j * kThreads < count) items[j] = load(first + j * kThreads);
    }
    UNROLL
    for (int j = 0; j < kBatch; ++j) {
      if (first + j * kThreads < count) use(first + j * kThreads, items[j]);
    }
  }
}

/// Four numbers that move as one access.
struct alignas(16) Quad {
  float at[4];
};

DEVICE Quad load_quad(const float* first) { return *reinterpret_cast<const Quad*>(first); }

/// Adds `quad(0)`, `quad(1)`, ... to zero, in order.
template <int kCount, class Load>
DEVICE Quad sum_of_quads(Load quad) {
  Quad sum{};
  UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Quad term = quad(i);
    UNROLL
    for (int j = 0; j < 4; ++j) sum.at[j] += term.at[j];
  }
  return sum;
}

/// An array whose type is known only at run time.
struct Destination {
  void* data;
  DType type;

  DEVICE void store(size_t index, float number) const {
    if (type == DType::f32) {
      static_cast<float*>(data)[index] = number;
    } else {
      static_cast<uint16_t*>(data)[index] = static_cast<uint16_t>(to_halves(type, number, 0));
    }
  }

  /// `index` is a multiple of 4.
  DEVICE void store(size_t index, const Quad& quad) const {
    if (type == DType::f32) {
      static_cast<Quad*>(data)[index / 4] = quad;
    } else {
      static_cast<uint64_t*>(data)[index / 4] =
          to_halves(type, quad.at[0], quad.at[1]) | uint64_t{to_halves(type, quad.at[2], quad.at[3])} << 32;
    }
  }
};

/// Rows of f32, or some of their columns.
struct Input {
  const float* data;  // null for an operand that is `none`
  int width;

  DEVICE const float& operator()(int row, int column) const { return data[static_cast<size_t>(row) * width + column]; }
};

inline Input input(const Call& call, Columns columns) {
  if (!given(columns.value)) return {};
  return {call.address<float>(columns.value) + columns.first, (*call.program)[columns.value].width};
}
inline Input input(const Call& call, ValueId id) { return input(call, Columns{id}); }

inline Destination destination(const Call& call, ValueId id) {
  return {call.address(id), given(id) ? (*call.program)[id].type : DType::f32};
}
inline int width_of(const Site& site, ValueId id) { return (*site.program)[id].width; }
inline int threads_in(const Site& site, int waves) { return waves * site.device->wave_lanes; }
inline bool is_bf16(const Site& site) { return site.program->operand_type() == DType::bf16; }

DEVICE float apply(Activation activation, float x) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::silu: return fast_divide(x, 1 + fast_exp(-x));
    // (1 + tanh(y)) / 2 is the sigmoid of 2y, and 1.5957691 is 2 sqrt(2 / pi).
    case Activation::gelu_tanh: return fast_divide(x, 1 + fast_exp(-1.5957691F * (x + 0.044715F * x * x * x)));
    case Activation::gelu_erf: return 0.5F * x * (1 + erff(0.70710678F * x));
    case Activation::relu: return fmaxf(x, 0);
    case Activation::relu_squared: return fmaxf(x, 0) * x;
    case Activation::sigmoid: return fast_divide(1, 1 + fast_exp(-x));
    case Activation::quick_gelu: return fast_divide(x, 1 + fast_exp(-1.702F * x));
  }
  __builtin_unreachable();
}

/// Rows of 64 f16 or bf16 numbers in shared memory. The 16-byte chunks of row r are shuffled by r % 8, so that the
/// eight rows of a matrix load fall in different banks.
template <int kRows>
struct alignas(16) SharedTile {
  static constexpr int kColumns = 64;
  static constexpr int kChunks = kColumns / 8;
  uint16_t numbers[kRows * kColumns];

  DEVICE static int place(int row, int column) { return row * kColumns + (column ^ (row & 7) * 8); }
  DEVICE uint16_t* at(int row, int column) { return numbers + place(row, column); }
  DEVICE const uint16_t* at(int row, int column) const { return numbers + place(row, column); }
};

constexpr int kTileSide = 16;
constexpr int kTileNumbers = kTileSide * kTileSide;
constexpr int kTilePairs = FragmentLayout::kOperandNumbers / 2;  // that one lane holds
constexpr int kHolders = kTileNumbers / 2 / kTilePairs;          // any further lanes hold the same as these

/// The place in its 16x16 tile of this lane's i-th sum.
DEVICE int sum_row(int i) { return FragmentLayout::row(lane_index(), FragmentLayout::lane_row(i)); }
DEVICE int sum_column(int i) { return pinned(FragmentLayout::column(lane_index(), 0)) + FragmentLayout::column(0, i); }

}  // namespace lanefold::gpu
