#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backends/inputs.h"

namespace lanefold {

/// A small program and the steps to run it over. Every value that it writes is compared with the reference.
/// An op's inputs must be the same bits on the device as in the reference, since bounds do not carry from op to op.
struct Case {
  using Filler = std::function<std::vector<float>(Random& random, int rows)>;

  std::string name;
  Program program;
  std::vector<Batch> steps;
  std::map<ValueId, Filler> fillers;  // for inputs that need other numbers than Random::numbers gives
  size_t filling_steps = 0;           // so many steps at the start only fill the cache, and are not compared
  bool may_be_refused = false;        // it has a shape that a back end need not serve
};
using Cases = std::vector<Case>;

/// Each takes the operand type.
Cases row_cases(DType type);
Cases elementwise_cases(DType type);
Cases norm_cases(DType type);
Cases linear_shape_cases(DType type);
Cases linear_fusion_cases(DType type);
Cases linear_weight_cases(DType type);
Cases quantized_format_cases(DType type);
Cases quantized_shape_cases(DType type);
Cases quantized_mixture_cases(DType type);
Cases bitlinear_cases(DType type);
Cases rope_cases(DType type);
Cases rope_attention_cases(DType type);
Cases attention_cases(DType type);
Cases attention_part_cases(DType type);
Cases route_cases(DType type);
Cases expert_cases(DType type);
Cases expert_format_cases(DType type);
Cases recurrent_cases(DType type);
Cases sampler_cases(DType type);

inline std::vector<Batch> plain_steps(Random& random, std::span<const int> row_counts, int vocabulary = 1) {
  std::vector<Batch> steps;
  for (const int rows : row_counts) steps.push_back(plain_batch(random, rows, vocabulary));
  return steps;
}

}  // namespace lanefold
