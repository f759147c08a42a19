// Linears and embeddings whose matrices are quantised, and BitNet's ops.

#include "backends/cases.h"
#include "backends/formats.h"
#include "backends/linear_case.h"

namespace lanefold {
namespace {

/// A step in every bucket, full or just begun.
std::vector<int> every_bucket() { return {1, 2, 3, 8, 9, 16, 17, 33, 65, 130, 300, 553}; }

/// However K is cut into segments, each has work.
constexpr int kLongRow = 4352;
/// Gives some blocks four strips and some five, even on 132 multiprocessors.
constexpr int kTall = 9001;

/// Formats take turns, so that each meets both operand types over the cases but is simulated half as often.
bool takes_turn(DType type, size_t turn) { return (turn % 2 == 0) == (type == DType::f16); }

Storage stored(const Scheme& scheme, int rows = 0) { return {.scheme = scheme, .rows = rows}; }
Storage seeded(const Scheme& scheme, int rows = 0) { return {.seeded = true, .scheme = scheme, .rows = rows}; }

Case tied_table_case(DType type, const std::vector<Storage>& storages, int width) {
  constexpr int kVocabulary = 77;
  Random random(width);
  Case c{formatted("embed and linear on one table of width {}{}", width, describe(storages)), Program(type)};
  c.steps = {plain_batch(random, 1, kVocabulary), plain_batch(random, 19, kVocabulary, kVocabulary)};
  const WeightId table = c.program.add(random_matrix(random, kVocabulary, width, storages));
  record(c.program, Embed{.table = table, .scale = 3.3F});
  record(c.program, Embed{.table = table, .by_position = true});
  record(c.program, FusedLinear{c.program.input(width), add_norm(c.program, random, width), {table}});
  return c;
}

Case quantize_rows_case(DType type, int width) {
  Random random(width);
  Case c{formatted("quantize_rows of width {}", width), Program(type), plain_steps(random, std::array{1, 7, 18})};
  const ValueId in = c.program.input(width);
  c.fillers[in] = with_extreme_rows(width);
  record(c.program, QuantizeRows{in});
  c.may_be_refused = width % 8 != 0;
  return c;
}

Cases cases_of(DType type, const std::vector<LinearShape>& shapes) {
  Cases cases;
  for (const LinearShape& shape : shapes) cases.push_back(linear_case(type, shape));
  return cases;
}

}  // namespace

Cases quantized_format_cases(DType type) {
  Cases cases;
  size_t turn = 0;
  for (const auto& [name, scheme] : test_formats()) {
    const bool plain = takes_turn(type, turn++);
    cases.push_back(linear_case(type, {.outputs = 37,
                                       .inputs = width_for(scheme, plain ? 296 : 512),
                                       .row_counts = {1, plain ? 7 : 3, plain ? 19 : 67},
                                       .bias = !plain,
                                       .residual = !plain,
                                       .storages = {stored(scheme)},
                                       .fused = !plain}));
    if (plain) {
      cases.push_back(linear_case(type, {.outputs = 19,
                                         .inputs = width_for(scheme, 264),
                                         .row_counts = {2, 33},
                                         .norm = true,
                                         .activation = Activation::silu,
                                         .up = true,
                                         .out = type,
                                         .storages = {seeded(scheme)}}));
    } else {
      cases.push_back(tied_table_case(type, {turn % 4 < 2 ? stored(scheme) : seeded(scheme)}, width_for(scheme, 264)));
    }
  }
  return cases;
}

Cases quantized_shape_cases(DType type) {
  const bool f16 = type == DType::f16;
  const auto either = [&](const Scheme& one, const Scheme& other) { return std::vector{stored(f16 ? one : other)}; };
  return cases_of(
      type,
      {{.outputs = 35, .inputs = 256, .row_counts = every_bucket(), .storages = either(kQ4, kQ6K), .fused = false},
       {.outputs = 19,
        .inputs = 256,
        .row_counts = every_bucket(),
        .norm = true,
        .bias = true,
        .activation = Activation::gelu_tanh,
        .up = true,
        .out = type,
        .storages = either(kQ4K, kAffine4)},
       {.outputs = 275, .inputs = 160, .row_counts = {1, 9, 130}, .residual = true, .storages = either(kQ8, kQ4)},
       {.outputs = 147, .inputs = 96, .row_counts = {4, 70}, .up = true, .storages = either(kQ4, kBlockFp8)},
       {.outputs = 128, .inputs = 256, .row_counts = {1, 32, 128}, .out = type, .storages = either(kQ6K, kQ4K)},
       {.outputs = 35, .inputs = kLongRow, .row_counts = {1, 5, 17, 70}, .norm = true, .storages = either(kQ4, kQ4K)},
       {.outputs = 19, .inputs = kLongRow, .row_counts = {1, 33}, .up = true, .storages = either(kQ6K, kQ8)},
       {.outputs = 19, .inputs = 8256, .row_counts = {2, 17}, .residual = true, .storages = either(kAffine4, kQ4)},
       {.outputs = 19, .inputs = 8256, .row_counts = {1}, .norm = true, .storages = either(kQ4, kAffine4)},
       {.outputs = kTall,
        .inputs = 32,
        .row_counts = {1, 3},
        .up = f16,
        .residual = true,
        .storages = either(kQ4, kQ8)},
       {.outputs = 1, .inputs = 32, .bias = true, .storages = either(kQ4, kQ8)}});
}

Cases quantized_mixture_cases(DType type) {
  const std::vector<std::vector<Storage>> mixtures{
      {stored(kQ4K, 64), stored(kQ4K, 32), stored(kQ6K)},
      {seeded(kQ8, 32), stored(kAffine4, 32), seeded(kTernary)},
      {stored(kQ4, 21), seeded(kQ4, 50), stored(kQ4)},
      {stored(kQ4K, 45), seeded(kQ6K)},
      {stored(kQ4, 32), stored(kBlockFp8)},
      {stored(kQ8, 32), {type}},
  };
  std::vector<LinearShape> shapes;
  for (const std::vector<Storage>& storages : mixtures) {
    const bool normed = takes_turn(type, shapes.size());
    shapes.push_back(
        {.outputs = 115, .inputs = 256, .row_counts = {1, 6, 35}, .norm = normed, .bias = true, .storages = storages});
  }
  const std::vector<std::pair<std::vector<Storage>, std::vector<Storage>>> gates_and_ups{
      {{stored(kQ4K)}, {stored(kQ6K)}},
      {{seeded(kQ8)}, {stored(kBlockFp8)}},
      {{stored(kQ4)}, {{type}}},
      {{{type}}, {stored(kQ4)}},
      {{stored(kQ4, 32), stored(kQ8)}, {stored(kQ4, 32), stored(kQ8)}},
      {{stored(kQ4, 32), stored(kQ8)}, {stored(kQ4)}},
  };
  for (const auto& [gate, up] : gates_and_ups) {
    shapes.push_back({.outputs = 51,
                      .inputs = 256,
                      .row_counts = {1, 35},
                      .norm = takes_turn(type, shapes.size()),
                      .activation = Activation::silu,
                      .up = true,
                      .storages = gate,
                      .up_storages = up});
  }
  Cases cases = cases_of(type, shapes);
  cases.push_back(tied_table_case(type, {stored(kQ4K, 32), stored(kQ6K)}, 256));
  cases.push_back(tied_table_case(type, {stored(kQ4, 21), seeded(kQ4)}, 96));
  return cases;
}

Cases bitlinear_cases(DType type) {
  std::vector<LinearShape> shapes{
      {.outputs = 35, .inputs = 264, .row_counts = every_bucket(), .storages = {stored(kTernary)}},
      {.outputs = 147,
       .inputs = 512,
       .row_counts = {1, 7, 70},
       .norm = true,
       .activation = Activation::relu_squared,
       .up = true,
       .storages = {stored(kBlockTernary)}},
      {.outputs = 35,
       .inputs = kLongRow,
       .row_counts = {1, 7, 33},
       .norm = true,
       .residual = true,
       .storages = {seeded(kTernary)}},
      {.outputs = 115, .bias = true, .out = type, .storages = {stored(kTernary, 64), stored(kTernary)}},
      {.inputs = 263, .norm = true, .storages = {stored(kTernary)}},
      {.inputs = 288, .storages = {stored(kQ4)}},
      {.inputs = 288, .storages = {stored(kQ8)}},
      {.norm = true},
  };
  for (LinearShape& shape : shapes) shape.bitlinear = true;
  Cases cases = cases_of(type, shapes);
  for (const int width : {24, 333, 2312}) cases.push_back(quantize_rows_case(type, width));
  return cases;
}

}  // namespace lanefold
