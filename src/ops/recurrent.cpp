#include "ops/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

void check_decay(Program& program, std::string_view name, const Decay& decay, int heads, int groups) {
  program.expect(name, decay.steps, heads);
  program.expect(name, decay.bias, heads, 1);
  program.expect(name, decay.rates, heads, 1);
  if (heads % groups == 0) return;
  program.refuse({ErrorKind::bad_input, formatted("{}: {} heads do not make {} equal groups", name, heads, groups)});
}

SsmScan checked_scan(Program& program, std::string_view name, SsmScan op) {
  check_decay(program, name, op.decay, op.heads, op.groups);
  program.expect(name, op.in, op.in_width(), DType::f32);
  program.expect(name, op.skips, op.heads, 1);
  if (!given(op.state)) op.state = program.add(State{static_cast<size_t>(op.width()) * op.state_size});
  op.out = program.output(op.out, op.width(), DType::f32);
  return op;
}

struct HeadStep {
  double step;
  double kept;
};

std::vector<HeadStep> steps_of(Reference& reference, const Decay& decay, int r) {
  const std::vector<float> bias = reference.vector(decay.bias);
  const std::vector<float> rates = reference.vector(decay.rates);
  std::vector<HeadStep> steps;
  for (size_t head = 0; head < rates.size(); ++head) {
    const double x = reference.row(decay.steps, r)[head] + bias[head];
    const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    const double step = std::clamp<double>(softplus, decay.least_step, decay.most_step);
    steps.push_back({step, std::exp(rates[head] * step)});
  }
  return steps;
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::vector<double> of_unit_length(std::span<const double> x) {
  std::vector<double> unit(x.begin(), x.end());
  const double length = std::sqrt(dot(x, x) + kDeltaEpsilon);
  for (double& number : unit) number /= length;
  return unit;
}

}  // namespace

ValueId record(Program& program, CausalConv op) {
  if (op.taps > kMaxConvTaps) {
    program.refuse({ErrorKind::unsupported, formatted("{}: {} has {} taps, and the limit is {}", CausalConv::kName,
                                                      program[op.weight].name(), op.taps, kMaxConvTaps)});
    op.taps = kMaxConvTaps;
  }
  program.expect(CausalConv::kName, op.in, op.channels);
  program.expect(CausalConv::kName, op.weight, op.channels * op.taps, 1);
  program.expect(CausalConv::kName, op.bias, op.channels, 1);
  if (!given(op.state)) op.state = program.add(State{static_cast<size_t>(op.channels) * (op.taps - 1)});
  op.out = program.output(op.out, op.channels, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const CausalConv& op) {
  const std::vector<float> weight = reference.vector(op.weight);
  const std::vector<float> bias = given(op.bias) ? reference.vector(op.bias) : std::vector<float>(op.channels);
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<double> state = reference.state(op.state, r);
    for (int channel = 0; channel < op.channels; ++channel) {
      const std::span<double> past = state.subspan(channel * (op.taps - 1), op.taps - 1);
      std::vector<double> inputs(past.begin(), past.end());
      inputs.push_back(reference.row(op.in, r)[channel]);
      const double sum =
          std::inner_product(inputs.begin(), inputs.end(), &weight[channel * op.taps], double{bias[channel]});
      reference.row(op.out, r)[channel] = activate(Activation::silu, sum);
      std::copy(inputs.begin() + 1, inputs.end(), past.begin());
    }
  }
}

ValueId record(Program& program, SsmScan op) {
  op = checked_scan(program, SsmScan::kName, op);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const SsmScan& op) {
  const std::vector<float> skips = reference.vector(op.skips);
  const auto size = static_cast<size_t>(op.state_size);
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<const double> in = reference.row(op.in, r);
    const std::span<double> states = reference.state(op.state, r);
    const std::vector<HeadStep> steps = steps_of(reference, op.decay, r);
    for (int channel = 0; channel < op.width(); ++channel) {
      const int head = channel / op.head_size;
      const std::span<double> state = states.subspan(channel * size, size);
      std::ranges::transform(state, in.subspan(op.b_column(head), size), state.begin(), [&](double s, double b) {
        return steps[head].kept * s + steps[head].step * in[channel] * b;
      });
      reference.row(op.out, r)[channel] = dot(state, in.subspan(op.c_column(head), size)) + skips[head] * in[channel];
    }
  }
}

ValueId record(Program& program, SsmUpdate op) {
  op.scan = checked_scan(program, SsmUpdate::kName, op.scan);
  program.expect(SsmUpdate::kName, op.gate, op.scan.width());
  program.append(op);
  return op.scan.out;
}

void evaluate(Reference& reference, const SsmUpdate& op) {
  evaluate(reference, op.scan);
  for (int r = 0; r < reference.rows(); ++r) apply_gate(reference, op.gate, r, reference.row(op.scan.out, r));
}

void expand(Program& program, const SsmUpdate& op, Bucket /*bucket*/) {
  SsmScan scan = op.scan;
  scan.out = ValueId::none;
  const ValueId scanned = record(program, scan);
  const ValueId gate = record(program, Slice{op.gate.value, op.gate.first, scan.width()});
  record(program, Activate{gate, Activation::silu, scanned, op.scan.out});
}

ValueId record(Program& program, GatedDeltaRule op) {
  check_decay(program, GatedDeltaRule::kName, op.decay, op.value_heads, op.key_heads);
  program.expect(GatedDeltaRule::kName, op.in, op.in_width(), DType::f32);
  program.expect(GatedDeltaRule::kName, op.strengths, op.value_heads);
  if (!given(op.state)) op.state = program.add(State{static_cast<size_t>(op.width()) * op.key_size});
  op.out = program.output(op.out, op.width(), DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const GatedDeltaRule& op) {
  const auto size = static_cast<size_t>(op.key_size);
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<const double> in = reference.row(op.in, r);
    const std::span<double> states = reference.state(op.state, r);
    const std::vector<HeadStep> steps = steps_of(reference, op.decay, r);
    for (int head = 0; head < op.value_heads; ++head) {
      const std::vector<double> query = of_unit_length(in.subspan(op.query_column(head), size));
      const std::vector<double> key = of_unit_length(in.subspan(op.key_column(head), size));
      const double strength = activate(Activation::sigmoid, reference.row(op.strengths, r)[head]);
      for (int i = 0; i < op.value_size; ++i) {
        const int channel = head * op.value_size + i;
        const std::span<double> state = states.subspan(channel * size, size);
        for (double& number : state) number *= steps[head].kept;
        const double change = strength * (in[op.value_column(head) + i] - dot(state, key));
        std::ranges::transform(state, key, state.begin(), [&](double s, double k) { return s + change * k; });
        reference.row(op.out, r)[channel] = dot(state, query) / std::sqrt(op.key_size);
      }
    }
  }
}

}  // namespace lanefold
