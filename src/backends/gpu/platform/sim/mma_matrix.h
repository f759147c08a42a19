#pragma once

// cuda/matrix.h for the host, as NVIDIA lays it out. Each lane holds the numbers that it would hold on the target.

#include "backends/gpu/platform/sim/lanes.h"
#include "backends/gpu/platform/sim/product.h"

namespace lanefold::gpu {

union Left {
  uint16_t at[FragmentLayout::kLaneNumbers];
  uint32_t pairs[FragmentLayout::kLaneNumbers / 2];
};
struct Right {
  uint16_t at[FragmentLayout::kLaneNumbers];
};
struct Sums {
  float at[FragmentLayout::kLaneNumbers] = {};
};

namespace sim {

/// Calls `visit(i, row, column)` for each of this lane's numbers.
template <class Visit>
void for_each_held(Visit visit) {
  const int lane = thread_index() % kWaveLanes;
#pragma GCC unroll 8
  for (int i = 0; i < FragmentLayout::kLaneNumbers; ++i) {
    visit(i, FragmentLayout::row(lane, FragmentLayout::lane_row(i)), FragmentLayout::column(lane, i));
  }
}

template <class Fragment, class Address>
Fragment gather(Address address) {
  require(reinterpret_cast<uintptr_t>(address(0, 0)) % 16 == 0, "a matrix load is not aligned");
  Fragment fragment;
  for_each_held([&](int i, int row, int column) { fragment.at[i] = *address(row, column); });
  return fragment;
}

}  // namespace sim

inline Left load_packed_left(const uint16_t* tile) {
  return sim::gather<Left>([&](int r, int c) { return tile + FragmentLayout::packed_place(r, c); });
}

template <class Tile>
Left load_left(const Tile& tile, int row, int column) {
  return sim::gather<Left>([&](int r, int c) { return tile.at(row + r, column + c); });
}

template <class Tile>
Right load_right(const Tile& tile, int row, int column) {
  return sim::gather<Right>([&](int r, int c) { return tile.at(row + r, column + c); });
}

template <class Tile>
Right load_right_transposed(const Tile& tile, int row, int column) {
  return sim::gather<Right>([&](int r, int c) { return tile.at(row + c, column + r); });
}

template <DType kType>
Left to_left(const Sums& sums) {
  Left left;
  sim::for_each_held(
      [&](int i, int, int) { left.at[i] = kType == DType::bf16 ? to_bf16(sums.at[i]) : to_f16(sums.at[i]); });
  return left;
}

template <DType kType>
[[gnu::noinline]] void multiply_add(Sums& sums, const Left& left, const Right& right) {
  sim::Product& whole = sim::Product::of_wave();
  sim::for_each_held([&](int i, int row, int column) {
    whole.a[row][column] = left.at[i];
    whole.b[row][column] = right.at[i];
  });
  whole.meet_and_multiply(kType);
  sim::for_each_held([&](int i, int row, int column) { sums.at[i] += whole.result[row][column]; });
}

template <DType kType, class Tile>
void multiply_add_narrow(Sums& sums, const Left& left, const Tile& tile, int column) {
  multiply_add<kType>(sums, left, load_right(tile, 0, column));
}

}  // namespace lanefold::gpu
