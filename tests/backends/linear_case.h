#pragma once

#include "backends/cases.h"

namespace lanefold {

struct LinearShape {
  int outputs = 37;
  int inputs = 264;
  std::vector<int> row_counts{1, 5, 19};
  bool norm = false;
  bool bias = false;
  Activation activation = Activation::none;
  bool up = false;
  bool residual = false;
  DType out = DType::f32;
  std::vector<Storage> storages;     // empty for one part of the operand type
  std::vector<Storage> up_storages;  // empty for the same
  bool fused = true;
  bool bitlinear = false;
};

Case linear_case(DType type, LinearShape shape);

/// The end of a case's name.
std::string describe(std::span<const Storage> storages);

/// Random rows, but for those from 1 to 4: one number throughout, its negative, zeros, and numbers near zero.
Case::Filler with_extreme_rows(int width);

}  // namespace lanefold
