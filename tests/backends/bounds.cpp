#include "backends/bounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/sample_math.h"

namespace lanefold {
namespace {

/// Errors in f32, before the result is rounded to its type. Empty for an op that is exact.
using Errors = std::vector<double>;

/// The relative error of a few f32 operations around one call of exp, log, tanh, erf, sin or cos.
constexpr double kFunctionError = 0x1p-20;

/// The gap between the numbers of `type` near `number`.
double spacing(DType type, double number) {
  const int fraction_bits = type == DType::f16 ? 10 : type == DType::bf16 ? 7 : 23;
  return std::ldexp(1.0, std::max(std::ilogb(number), type == DType::f16 ? -14 : -126) - fraction_bits);
}

double largest(std::span<const double> numbers) {
  double most = 0;
  for (const double number : numbers) most = std::isfinite(number) ? std::max(most, std::abs(number)) : most;
  return most;
}

Errors relative_errors(std::span<const double> numbers, double share) {
  Errors errors(numbers.size());
  std::ranges::transform(numbers, errors.begin(), [&](double number) { return share * std::abs(number); });
  return errors;
}

Inexact gated(Activation activation, Inexact x, Inexact up) {
  const double value = activate(activation, x.value);
  const double steepest = activation == Activation::relu_squared ? 2 * (std::abs(x.value) + x.error) : 1.13;
  const double error = steepest * x.error + kFunctionError * (std::abs(x.value) + std::abs(value));
  return {value * up.value, error * (std::abs(up.value) + up.error) + std::abs(value) * up.error};
}

template <class ExactOp>
Errors errors_of(Reference& /*reference*/, const ExactOp& /*op*/, ValueId /*out*/) {
  return {};
}

Errors errors_of(Reference& reference, const Activate& op, ValueId out) {
  Errors errors(reference.all(out).size());
  for (size_t i = 0; i < errors.size(); ++i) {
    errors[i] = gated(op.activation, {reference.all(op.in)[i]}, {given(op.up) ? reference.all(op.up)[i] : 1}).error;
  }
  return errors;
}

Errors errors_of(Reference& reference, const Scale& op, ValueId /*out*/) {
  return relative_errors(reference.all(op.in), 0x1p-23 * std::abs(reference.vector(op.factor).front()));
}

Errors errors_of(Reference& reference, const GroupNorm& op, ValueId out) {
  const double gate = given(op.gate.value) ? largest(reference.all(op.gate.value)) : 0;
  return relative_errors(reference.all(out), sum_error(op.size) + kFunctionError * gate);
}

Errors errors_of(Reference& reference, const Route& op, ValueId out) {
  if (out == op.choices) return {};
  const double share =
      sum_error(reference.program()[op.logits].width) + kFunctionError * largest(reference.all(op.logits));
  return relative_errors(reference.all(out), share);
}

/// The terms of a sum over past tokens are not kept, so its error is taken against the step's largest output.
Errors errors_over_time(Reference& reference, ValueId out, int terms) {
  const double share = kFunctionError + sum_error(terms + reference.batch().context());
  return Errors(reference.all(out).size(), share * largest(reference.all(out)));
}

Errors errors_of(Reference& reference, const CausalConv& op, ValueId out) {
  return errors_over_time(reference, out, op.taps);
}
Errors errors_of(Reference& reference, const SsmScan& op, ValueId out) {
  return errors_over_time(reference, out, op.state_size);
}
Errors errors_of(Reference& reference, const SsmUpdate& op, ValueId out) { return errors_of(reference, op.scan, out); }
Errors errors_of(Reference& reference, const GatedDeltaRule& op, ValueId out) {
  return errors_over_time(reference, out, op.key_size);
}

Errors errors_of(Reference& reference, const SoftCap& op, ValueId out) {
  return Errors(reference.all(out).size(), kFunctionError * op.cap);
}

Errors errors_of(Reference& reference, const RmsNorm& op, ValueId out) {
  return relative_errors(reference.all(out), sum_error(reference.program()[op.norm.weight].rows()));
}

Errors errors_of(Reference& reference, const FusedAddRmsNorm& op, ValueId out) {
  return out == op.sum ? Errors{} : errors_of(reference, RmsNorm{op.sum, op.norm}, out);
}

Errors errors_of(Reference& reference, const LayerNorm& op, ValueId out) {
  const std::vector<float> weight = reference.vector(op.weight);
  const std::vector<float> bias = reference.vector(op.bias);
  const auto width = static_cast<double>(weight.size());
  Errors errors;
  for (int r = 0; errors.size() < reference.all(out).size(); ++r) {
    const std::span<const double> x = reference.row(op.in, r);
    const double mean = std::reduce(x.begin(), x.end()) / width;
    const double square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / width;
    const double scale = 1 / std::sqrt(square - mean * mean + op.epsilon);
    for (size_t i = 0; i < x.size(); ++i) {
      const double magnitude = (std::abs(x[i] - mean) + std::sqrt(square)) * scale * std::abs(weight[i]);
      errors.push_back(sum_error(x.size()) * (magnitude + std::abs(bias[i])));
    }
  }
  return errors;
}

/// A rotation keeps each pair's length, so no term exceeds twice the largest result in its head.
double rotation_error(std::span<const double> head) { return 2 * sum_error(head.size()) * largest(head); }

Errors rotation_errors(std::span<const double> heads, size_t size) {
  Errors errors;
  while (errors.size() < heads.size())
    errors.insert(errors.end(), size, rotation_error(heads.subspan(errors.size(), size)));
  return errors;
}

Errors errors_of(Reference& reference, const Rotate& op, ValueId out) {
  return rotation_errors(reference.all(out), op.head_size);
}

Errors errors_of(Reference& reference, const FusedRopeQkAppend& op, ValueId out) {
  return rotation_errors(reference.all(out), reference.program()[op.cache].head_size);
}

/// The terms of one softmax-weighted mean, leaving out the sink, which can only make them smaller.
struct Softmax {
  std::vector<double> scores;
  std::vector<std::span<const double>> values;
  double weight_error = 0;  // relative
  double least_weight = 0;  // how far off a weight may be however small it is, where the greatest is 1

  /// A weight's error enters both the sum and its divisor.
  void append_errors(size_t size, Errors& errors) const {
    errors.resize(errors.size() + size);
    if (scores.empty()) return;
    const std::span<double> appended = std::span(errors).last(size);
    const double top = std::ranges::max(scores);
    const double share = 2 * (weight_error + sum_error(scores.size()) + kFunctionError * (1 + largest(scores)));
    double total = 0;
    for (size_t term = 0; term < scores.size(); ++term) {
      const double weight = std::exp(scores[term] - top);
      total += weight;
      for (size_t i = 0; i < size; ++i) appended[i] += (share * weight + least_weight) * std::abs(values[term][i]);
    }
    for (double& error : appended) error /= total;
  }
};

/// What rotates a case's keys, if anything does.
const FusedRopeQkAppend* rotation_in(const Program& program) {
  if (const auto* fused = std::get_if<FusedRopeAttention>(&program.ops().front())) return &fused->append;
  return std::get_if<FusedRopeQkAppend>(&program.ops().front());
}

/// Ports may round the weights to the operand type. What was rotated may have been rounded the other way.
Softmax attend(Reference& reference, ValueId queries, const Scoring& scoring, int r, int head, int begin, int end) {
  const Program& program = reference.program();
  const DType type = program.operand_type();
  const FusedRopeQkAppend* const rotation = rotation_in(program);
  const auto size = static_cast<size_t>(program[scoring.cache].head_size);
  const size_t offset = head * program[scoring.cache].heads / scoring.query_heads * size;
  const std::span<const double> query = reference.row(queries, r).subspan(head * size, size);
  const Row& row = reference.batch().rows[r];
  const BatchView batch = reference.batch().view();
  const int oldest = scoring.window > 0 ? row.position + 1 - scoring.window : 0;

  Softmax softmax{.least_weight = type == DType::f16 ? 0x1p-24 : 0x1p-100};
  double score_error = 0;
  for (int position = std::max(begin, oldest); position < end && position <= row.position; ++position) {
    const Reference::Slot& slot = reference.stored(scoring.cache, batch.slot_of(row, position));
    const std::span<const double> key = std::span(slot.keys).subspan(offset, size);
    double score = 0;
    double magnitude = 0;
    for (size_t i = 0; i < size; ++i) {
      score += query[i] * key[i];
      magnitude += std::abs(query[i] * key[i]);
    }
    double error = sum_error(size) * magnitude;
    if (rotation != nullptr) {
      const int rotated = queries == rotation->out ? 2 : 1;
      error += rotated * (magnitude * spacing(type, 1) + rotation_error(key) * largest(query));
    }
    score_error = std::max(score_error, scoring.scale * error);
    score *= scoring.scale;
    softmax.scores.push_back(scoring.soft_cap > 0 ? scoring.soft_cap * std::tanh(score / scoring.soft_cap) : score);
    softmax.values.push_back(std::span(slot.values).subspan(offset, size));
  }
  softmax.weight_error = score_error + kFunctionError * scoring.soft_cap + spacing(type, 1) / 2;
  if (rotation != nullptr && given(rotation->value_norm.weight)) {
    softmax.weight_error += spacing(type, 1) / 2;  // and so may values that were normed
  }
  return softmax;
}

Errors errors_of(Reference& reference, const PagedAttention& op, ValueId /*out*/) {
  Errors errors;
  for (int r = 0; r < std::ssize(reference.batch().rows); ++r) {
    for (int head = 0; head < op.scoring.query_heads; ++head) {
      attend(reference, op.queries, op.scoring, r, head, 0, std::numeric_limits<int>::max())
          .append_errors(reference.program()[op.scoring.cache].head_size, errors);
    }
  }
  return errors;
}

Errors errors_of(Reference& reference, const FusedRopeAttention& op, ValueId out) {
  return out == op.append.out ? errors_of(reference, op.append, out) : errors_of(reference, op.attention, out);
}

Errors errors_of(Reference& reference, const AttentionPartial& op, ValueId out) {
  Errors errors;
  for (int r = 0; r < std::ssize(reference.batch().rows); ++r) {
    for (int head = 0; head < op.scoring.query_heads; ++head) {
      for (int begin = 0; begin < op.spans * kSpanTokens; begin += kSpanTokens) {
        const Softmax softmax = attend(reference, op.queries, op.scoring, r, head, begin, begin + kSpanTokens);
        if (out == op.states) {
          softmax.append_errors(reference.program()[op.scoring.cache].head_size, errors);
        } else {
          errors.push_back(softmax.weight_error + sum_error(kSpanTokens) + kFunctionError * largest(softmax.scores));
        }
      }
    }
  }
  return errors;
}

Errors errors_of(Reference& reference, const MergeStates& op, ValueId out) {
  const auto size = static_cast<size_t>(reference.program()[out].width / op.heads);
  const std::span<const double> log_sums = reference.all(op.log_sums);
  Errors errors;
  for (size_t first = 0; first < log_sums.size(); first += op.spans) {
    Softmax softmax;
    for (size_t part = first; part < first + op.spans; ++part) {
      if (!std::isfinite(log_sums[part])) continue;
      softmax.scores.push_back(log_sums[part]);
      softmax.values.emplace_back(reference.all(op.states).subspan(part * size, size));
    }
    softmax.append_errors(size, errors);
  }
  return errors;
}

Errors errors_of(Reference& reference, const AdjustLogits& op, ValueId out) {
  const Batch& batch = reference.batch();
  Errors errors(reference.all(out).size());
  for (size_t r = 0; r < batch.outputs.size(); ++r) {
    for (int i = 0; i < batch.outputs[r].adjustment_count; ++i) {
      const Adjustment& change = batch.adjustments[batch.outputs[r].first_adjustment + i];
      const size_t place = r * reference.program()[op.in].width + change.token;
      errors[place] = 0x1p-22 * (std::abs(reference.all(out)[place]) + std::abs(change.penalty));
    }
  }
  return errors;
}

Errors errors_of(Reference& reference, const AddGumbelNoise& /*op*/, ValueId out) {
  Errors errors = relative_errors(reference.all(out), kFunctionError);
  for (double& error : errors) error += kFunctionError * kNoiseReach;
  return errors;
}

Errors errors_of(Reference& reference, const TokenLogprob& op, ValueId out) {
  Errors errors(reference.all(out).size());
  for (int r = 0; r < std::ssize(errors); ++r) {
    const std::span<const double> logits = reference.row(op.logits, r);
    errors[r] = sum_error(logits.size()) + kFunctionError * (largest(logits) + std::abs(reference.all(out)[r]));
  }
  return errors;
}

template <class OpType>
std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& /*arithmetic*/, const OpType& op, ValueId out) {
  const Errors errors = errors_of(reference, op, out);
  std::vector<Inexact> numbers;
  for (const double number : reference.all(out)) {
    numbers.push_back({number, numbers.size() < errors.size() ? errors[numbers.size()] : 0});
  }
  return numbers;
}

bool has_codes(const Program& program, WeightId id) {
  return given(id) && std::ranges::any_of(program[id].parts, [](const WeightPart& part) { return !!part.format; });
}

std::vector<Inexact> product(Reference& reference, const Arithmetic& arithmetic, const FusedLinear& op,
                             const std::vector<Inexact>& x, bool quantized_already = false) {
  const auto project = [&](const Projection& projection) {
    return projected(reference, arithmetic, projection, x, quantized_already);
  };
  std::vector<Inexact> numbers = project(op.projection);
  const std::vector<Inexact> ups = given(op.up.weight) ? project(op.up) : std::vector(numbers.size(), Inexact{1});
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = gated(op.activation, numbers[i], ups[i]);
    if (given(op.residual)) numbers[i].value += reference.all(op.residual)[i];
  }
  return numbers;
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const FusedLinear& op,
                                ValueId out) {
  std::vector<Inexact> numbers = product(reference, arithmetic, op, multiplicands(reference, op));
  if (has_codes(reference.program(), op.projection.weight) || has_codes(reference.program(), op.up.weight)) {
    return numbers;
  }
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i].value = reference.all(out)[i];
  return numbers;
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const Linear& op, ValueId out) {
  return numbers_of(reference, arithmetic, as_fused(op), out);
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const BitLinear& op,
                                ValueId /*out*/) {
  const bool rounds = arithmetic.rounds_quotients;
  return product(reference, arithmetic, op.linear, multiplicands(reference, op, rounds), !rounds);
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& /*arithmetic*/, const QuantizeRows& op,
                                ValueId out) {
  std::vector<Inexact> numbers = multiplicands(reference, BitLinear{{.in = op.in}}, true);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i].value = reference.all(out)[i];
  return numbers;
}

/// `x` has one input for each row, or for each choice.
std::vector<Inexact> expert_products(Reference& reference, const Arithmetic& arithmetic, const ExpertLinear& op,
                                     const std::vector<Inexact>& x) {
  const Weight& bank = reference.program()[op.projection.weight];
  const std::span<const double> choices = reference.all(op.choices);
  const size_t sharers = choices.size() * bank.columns / x.size();
  const double limit = op.gating.limit;
  std::vector<Inexact> numbers(choices.size() * bank.rows());
  for (int expert = 0; expert < bank.experts(); ++expert) {
    std::vector<size_t> pairs;
    std::vector<Inexact> inputs;
    for (size_t pair = 0; pair < choices.size(); ++pair) {
      if (choices[pair] != expert) continue;
      pairs.push_back(pair);
      std::copy_n(&x[pair / sharers * bank.columns], bank.columns, std::back_inserter(inputs));
    }
    if (pairs.empty()) continue;
    const auto project = [&](const Projection& projection) {
      return projected(reference, arithmetic, projection, inputs, false, expert);
    };
    const std::vector<Inexact> gates = project(op.projection);
    const std::vector<Inexact> ups = given(op.up.weight) ? project(op.up) : std::vector<Inexact>();
    for (size_t i = 0; i < gates.size(); ++i) {
      Inexact up{1};
      if (!ups.empty())
        up = {std::clamp(ups[i].value, -limit, limit) + op.gating.up_offset,
              ups[i].error + 0x1p-23 * op.gating.up_offset};
      numbers[pairs[i / bank.rows()] * bank.rows() + i % bank.rows()] =
          gated(op.gating.activation, {std::min(gates[i].value, limit), gates[i].error}, up);
    }
  }
  return numbers;
}

std::vector<Inexact> combined(Reference& reference, const CombineExperts& op, const std::vector<Inexact>& parts) {
  const std::span<const double> shares = reference.all(op.shares);
  const size_t width = reference.program()[op.out].width;
  const size_t chosen = reference.program()[op.shares].width;
  std::vector<Inexact> sums(reference.all(op.out).size());
  for (size_t i = 0; given(op.residual) && i < sums.size(); ++i) sums[i].value = reference.all(op.residual)[i];
  for (size_t i = 0; i < parts.size(); ++i) {
    const double share = shares[i / width];
    Inexact& sum = sums[i / width / chosen * width + i % width];
    sum.value += share * parts[i].value;
    sum.error += std::abs(share) * (parts[i].error + sum_error(chosen) * std::abs(parts[i].value));
  }
  return sums;
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const ExpertLinear& op,
                                ValueId /*out*/) {
  return expert_products(reference, arithmetic, op, multiplicands(reference, FusedLinear{op.in}));
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& /*arithmetic*/, const CombineExperts& op,
                                ValueId /*out*/) {
  std::vector<Inexact> parts;
  for (const double part : reference.all(op.in)) parts.push_back({part});
  return combined(reference, op, parts);
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const FusedMoe& op, ValueId out) {
  std::vector<Inexact> hidden =
      expert_products(reference, arithmetic, op.first(), multiplicands(reference, FusedLinear{op.in, op.norm}));
  for (Inexact& x : hidden) x = rounded(x, reference.program().operand_type());
  return combined(reference, {.shares = op.shares, .residual = op.residual, .out = out},
                  expert_products(reference, arithmetic, op.second(), hidden));
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const FusedRoutedMoe& op,
                                ValueId out) {
  return out == op.mixture.out ? numbers_of(reference, arithmetic, op.mixture, out)
                               : numbers_of(reference, arithmetic, op.route, out);
}

std::vector<Inexact> numbers_of(Reference& reference, const Arithmetic& arithmetic, const Embed& op, ValueId out) {
  return has_codes(reference.program(), op.table) ? embedded(reference, arithmetic, op)
                                                  : numbers_of<Embed>(reference, arithmetic, op, out);
}

}  // namespace

std::vector<Inexact> expected_of(Reference& reference, const Arithmetic& arithmetic, const Op& op, ValueId out) {
  std::vector<Inexact> numbers =
      std::visit([&](const auto& arguments) { return numbers_of(reference, arithmetic, arguments, out); }, op);
  for (auto& [value, error] : numbers) {
    if (!std::isfinite(value)) error = 0;
    // The port and the reference each round by half a gap.
    if (error > 0) error += spacing(reference.program()[out].type, std::abs(value) + error);
  }
  return numbers;
}

}  // namespace lanefold
