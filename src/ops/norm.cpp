#include "ops/norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

double mean_square(std::span<const double> x) {
  return std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size());
}

}  // namespace

void apply_norm(Reference& reference, const Norm& norm, std::span<double> x) {
  const std::vector<float> weight = reference.vector(norm.weight);
  for (size_t first = 0; first < x.size(); first += weight.size()) {
    const std::span<double> group = x.subspan(first, weight.size());
    const double scale = 1 / std::sqrt(mean_square(group) + norm.epsilon);
    for (size_t i = 0; i < group.size(); ++i) group[i] *= scale * (double{weight[i]} + norm.offset);
  }
}

ValueId record(Program& program, RmsNorm op, DType type) {
  const int width = round_up(program[op.in].width, program[op.norm.weight].rows());
  program.expect(RmsNorm::kName, op.in, width, DType::f32);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const RmsNorm& op) {
  std::ranges::copy(reference.all(op.in), reference.all(op.out).begin());
  apply_norm(reference, op.norm, reference.all(op.out));
}

ValueId record(Program& program, GroupNorm op, DType type) {
  const int width = round_up(program[op.in].width, op.size);
  program.expect(GroupNorm::kName, op.in, width, DType::f32);
  program.expect(GroupNorm::kName, op.norm.weight, program[op.norm.weight].rows() == width ? width : op.size, 1);
  program.expect(GroupNorm::kName, op.gate, width);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const GroupNorm& op) {
  const std::vector<float> weight = reference.vector(op.norm.weight);
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<const double> in = reference.row(op.in, r);
    const std::span<double> out = reference.row(op.out, r);
    for (size_t first = 0; first < in.size(); first += op.size) {
      const double scale = 1 / std::sqrt(mean_square(in.subspan(first, op.size)) + op.norm.epsilon);
      for (size_t i = first; i < first + op.size; ++i) {
        out[i] = in[i] * scale * (double{weight[i % weight.size()]} + op.norm.offset);
      }
    }
    if (given(op.gate.value)) apply_gate(reference, op.gate, r, out);
  }
}

ValueId record(Program& program, LayerNorm op, DType type) {
  const int width = program[op.weight].rows();
  program.expect(LayerNorm::kName, op.in, width, DType::f32);
  program.expect(LayerNorm::kName, op.bias, width, 1);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const LayerNorm& op) {
  const std::vector<float> weight = reference.vector(op.weight);
  const std::vector<float> bias = reference.vector(op.bias);
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<double> in = reference.row(op.in, r);
    const std::span<double> out = reference.row(op.out, r);
    const double mean = std::accumulate(in.begin(), in.end(), 0.0) / static_cast<double>(in.size());
    std::ranges::transform(in, out.begin(), [&](double x) { return x - mean; });
    const double scale = 1 / std::sqrt(mean_square(out) + op.epsilon);
    for (size_t i = 0; i < out.size(); ++i) out[i] = out[i] * scale * weight[i] + bias[i];
  }
}

FusedAddRmsNorm record(Program& program, FusedAddRmsNorm op, DType type) {
  const int width = program[op.norm.weight].rows();
  program.expect(FusedAddRmsNorm::kName, op.in, width, DType::f32);
  program.expect(FusedAddRmsNorm::kName, op.residual, width, DType::f32);
  op.sum = program.output(op.sum, width, DType::f32);
  op.out = program.output(op.out, width, type);
  program.append(op);
  return op;
}

void evaluate(Reference& reference, const FusedAddRmsNorm& op) {
  evaluate(reference, Add{op.in, op.residual, op.sum});
  evaluate(reference, RmsNorm{op.sum, op.norm, op.out});
}

void expand(Program& program, const FusedAddRmsNorm& op, Bucket /*bucket*/) {
  record(program, Add{op.in, op.residual, op.sum});
  record(program, RmsNorm{op.sum, op.norm, op.out});
}

}  // namespace lanefold
