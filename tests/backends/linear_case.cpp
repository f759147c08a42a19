#include "backends/linear_case.h"

#include <algorithm>

#include "backends/formats.h"

namespace lanefold {
namespace {

std::string name_for(const LinearShape& shape) {
  std::string name = formatted("{} by {} to {}", shape.outputs, shape.inputs, name_of(shape.out));
  if (shape.norm) name += ", norm";
  if (shape.bias) name += ", bias";
  if (shape.activation != Activation::none) name += formatted(", activation {}", static_cast<int>(shape.activation));
  if (shape.up) name += ", up";
  if (shape.residual) name += ", residual";
  if (shape.bitlinear) name += ", bitlinear";
  return name + describe(shape.storages) + (shape.up_storages.empty() ? "" : "; up") + describe(shape.up_storages);
}

}  // namespace

std::string describe(std::span<const Storage> storages) {
  std::string name;
  for (const Storage& storage : storages) {
    name += formatted(", {}{} part", storage.seeded ? "seeded " : "",
                      storage.scheme ? format_with(*storage.scheme).name : name_of(storage.type));
    if (storage.rows > 0) name += formatted(" of {} rows", storage.rows);
    if (storage.transposed) name += " transposed";
  }
  return name;
}

Case::Filler with_extreme_rows(int width) {
  return [width](Random& random, int rows) {
    std::vector<float> numbers = random.numbers(rows * width);
    if (rows < 6) return numbers;
    const auto row = [&](int r) { return std::span(numbers).subspan(r * width, width); };
    std::ranges::fill(row(1), 0.75F);
    std::ranges::fill(row(2), -0.75F);
    std::ranges::fill(row(3), 0.0F);
    for (float& number : row(4)) number *= kLeastRowMagnitude / 32;
    return numbers;
  };
}

Case linear_case(DType type, LinearShape shape) {
  Random random(shape.outputs * shape.inputs + static_cast<int>(shape.activation));
  Case c{name_for(shape), Program(type), plain_steps(random, shape.row_counts)};
  c.may_be_refused = shape.inputs % 8 != 0 || (shape.out != DType::f32 && shape.out != type);
  if (shape.storages.empty()) shape.storages = {{type}};
  Program& program = c.program;
  const auto projection = [&](std::span<const Storage> storages) {
    return Projection{program.add(random_matrix(random, shape.outputs, shape.inputs, storages)),
                      shape.bias ? add_vector(program, random, shape.outputs) : WeightId::none};
  };
  FusedLinear op{.in = program.input(shape.inputs, shape.norm || shape.bitlinear ? DType::f32 : type),
                 .projection = projection(shape.storages),
                 .activation = shape.activation};
  if (shape.norm) op.norm = add_norm(program, random, shape.inputs, shape.residual ? 1 : 0);
  if (shape.up) op.up = projection(shape.up_storages.empty() ? shape.storages : shape.up_storages);
  if (shape.residual) op.residual = program.input(shape.outputs);
  if (shape.bitlinear || shape.storages.front().scheme) c.fillers[op.in] = with_extreme_rows(shape.inputs);
  if (shape.bitlinear) {
    record(program, BitLinear{op}, shape.out);
  } else if (shape.fused) {
    record(program, op, shape.out);
  } else {
    record(program, Linear{op.in, op.projection}, shape.out);
  }
  return c;
}

}  // namespace lanefold
