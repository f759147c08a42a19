#include "backends/cases.h"
#include "backends/linear_case.h"

namespace lanefold {
namespace {

Case tied_table_case(DType type) {
  constexpr int kTableRows = 277;
  constexpr int kWidth = 136;
  Random random(1);
  Case c{"embed and linear on one table", Program(type), plain_steps(random, std::array{1, 40}, kTableRows)};
  const WeightId table = add_matrix(c.program, random, kTableRows, kWidth);
  const ValueId x = record(c.program, Embed{table});
  record(c.program, FusedLinear{.in = x, .norm = add_norm(c.program, random, kWidth), .projection = {table}});
  record(c.program, Linear{record(c.program, Slice{x, 0, kWidth}, type), {table}});
  return c;
}

}  // namespace

Cases linear_shape_cases(DType type) {
  const std::vector<int> boundaries{1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 64, 65, 130, 300};
  const std::vector<LinearShape> shapes{
      {.outputs = 275, .inputs = 136, .row_counts = boundaries, .bias = true, .residual = true},
      {.outputs = 75,
       .inputs = 264,
       .row_counts = boundaries,
       .norm = true,
       .activation = Activation::silu,
       .up = true,
       .out = type},
      {.outputs = 531, .inputs = 328, .row_counts = {1, 9, 70}, .fused = false},
      {.outputs = 531, .inputs = 72, .row_counts = {2, 130}, .activation = Activation::gelu_tanh, .up = true},
      {.outputs = 35, .inputs = 2312, .row_counts = {1, 3, 8, 16, 33, 70}, .norm = true, .bias = true},
      {.outputs = 19, .inputs = 8200, .row_counts = {1, 17}, .residual = true},
      {.outputs = 130, .inputs = 1024, .row_counts = {1, 2, 70}, .fused = false},
      // With an up, few outputs of many inputs do not make a narrow matrix.
      {.outputs = 35, .inputs = 2312, .row_counts = {1, 3, 8, 16, 33, 70}, .norm = true, .bias = true, .up = true},
      {.outputs = 19, .inputs = 8200, .row_counts = {1, 17}, .up = true, .residual = true},
      {.outputs = 256, .inputs = 256, .row_counts = {1, 32, 128}, .out = type},
      {.outputs = 35, .inputs = 328, .row_counts = {553}, .fused = false},
      {.outputs = 70, .inputs = 72, .row_counts = {553}, .activation = Activation::silu, .up = true},
      {.outputs = 1, .inputs = 8, .bias = true},
      {.outputs = 37, .inputs = 263, .norm = true, .up = true},
      {.outputs = 37, .inputs = 5, .fused = false},
  };
  Cases cases;
  for (const LinearShape& shape : shapes) cases.push_back(linear_case(type, shape));
  return cases;
}

Cases linear_fusion_cases(DType type) {
  Cases cases;
  size_t turn = 0;
  for (int parts = 0; parts < 32; ++parts) {
    const auto has = [&](int part) { return (parts >> part & 1) != 0; };
    const Activation activation = has(4) ? kActivations[1 + turn++ % (kActivations.size() - 1)] : Activation::none;
    cases.push_back(
        linear_case(type, {.row_counts = {1, 5, parts % 3 == 0 ? 67 : 19},
                           .norm = has(0),
                           .bias = has(1),
                           .activation = activation,
                           .up = has(2),
                           .residual = has(3),
                           .out = std::popcount(static_cast<unsigned>(parts)) % 2 == 0 ? DType::f32 : type}));
  }
  for (const DType out : {DType::f32, DType::f16, DType::bf16}) {
    cases.push_back(linear_case(type, {.bias = true, .out = out, .fused = false}));
  }
  return cases;
}

Cases linear_weight_cases(DType type) {
  const std::vector<std::vector<Storage>> weights{
      {{DType::f32}},
      {{DType::f16}},
      {{DType::bf16}},
      {{.type = DType::f32, .transposed = true}},
      {{.type = type, .transposed = true}},
      {{.type = type, .seeded = true}},
      {{type}, {type}, {type}},
      {{.type = type, .seeded = true}, {.type = type, .seeded = true}, {.type = type, .seeded = true}},
      {{DType::bf16}, {.type = DType::f32, .transposed = true}, {.type = type, .seeded = true}, {DType::f16}},
  };
  Cases cases{tied_table_case(type)};
  for (const std::vector<Storage>& storages : weights) {
    cases.push_back(linear_case(type, {.outputs = 83, .row_counts = {2, 35}, .up = true, .storages = storages}));
  }
  return cases;
}

}  // namespace lanefold
