#include "ops/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

/// Indexes from the highest merit down, with ties to the lower index.
std::vector<int> best_first(std::span<const double> merits) {
  std::vector<int> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return merits[index]; });
  return order;
}

std::vector<double> router_scores(RouterScores kind, std::span<const double> logits) {
  std::vector<double> scores(logits.size());
  const double top = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [&](double logit) {
    return kind == RouterScores::sigmoid ? activate(Activation::sigmoid, logit) : std::exp(logit - top);
  });
  const double total = kind == RouterScores::sigmoid ? 1 : std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

/// By how much the last of the best `count` beats the next. It is finite even if there is no next.
double lead_of(std::span<const double> merits, std::span<const int> order, size_t count) {
  constexpr double kUnrivalled = std::numeric_limits<double>::max();
  return count < order.size() ? std::min(kUnrivalled, merits[order[count - 1]] - merits[order[count]]) : kUnrivalled;
}

/// Gives the lead of the groups that are kept.
double drop_worst_groups(const Route& op, std::span<double> merits) {
  const size_t size = merits.size() / op.groups;
  std::vector<double> group_merits;
  for (int group = 0; group < op.groups; ++group) {
    const std::span<const double> members = merits.subspan(group * size, size);
    const std::vector<int> order = best_first(members);
    group_merits.push_back(members[order[0]] + members[order[1]]);
  }
  const std::vector<int> order = best_first(group_merits);
  for (const int group : std::span(order).subspan(op.kept_groups)) {
    std::ranges::fill(merits.subspan(group * size, size), -std::numeric_limits<double>::infinity());
  }
  return lead_of(group_merits, order, op.kept_groups);
}

/// Gives the outputs of one expert.
int check_expert_linear(Program& program, std::string_view name, const ExpertLinear& op) {
  const Weight& bank = program[op.projection.weight];
  program.expect(name, op.choices, program[op.choices].width, DType::i32);
  program.expect(name, op.up.weight, bank.rows(), bank.columns);
  program.expect(name, op.projection.bias, bank.experts() * bank.rows(), 1);
  program.expect(name, op.up.bias, bank.experts() * bank.rows(), 1);
  for (const WeightId id : op.operands().matrices) {
    if (const Status alike = program[id].check_bank(bank.experts()); !alike) program.refuse(alike.error());
  }
  return bank.rows();
}

double expert_product(Reference& reference, const Weight& matrix, int output, std::span<const double> x) {
  const std::vector<double> weights = reference.matrix_row(matrix, output);
  return std::inner_product(x.begin(), x.end(), weights.begin(), 0.0);
}

/// `x` has one input for each row, or for each choice.
std::vector<double> run_experts(Reference& reference, const ExpertLinear& op, std::span<const double> x) {
  const Program& program = reference.program();
  const auto inputs = static_cast<size_t>(program[op.projection.weight].columns);
  const int outputs = program[op.projection.weight].rows();
  const std::span<const double> choices = reference.all(op.choices);
  const size_t sharers = choices.size() * inputs / x.size();

  const auto project = [&](const Projection& projection) {
    const std::vector<float> bias = given(projection.bias) ? reference.vector(projection.bias) : std::vector<float>();
    std::vector<double> products;
    for (size_t pair = 0; pair < choices.size(); ++pair) {
      const auto expert = static_cast<int>(choices[pair]);
      const Weight matrix = program[projection.weight].expert(expert);
      for (int output = 0; output < outputs; ++output) {
        products.push_back(expert_product(reference, matrix, output, x.subspan(pair / sharers * inputs, inputs)) +
                           (bias.empty() ? 0 : bias[expert * outputs + output]));
      }
    }
    return products;
  };
  const double limit = op.gating.limit;
  std::vector<double> result = project(op.projection);
  for (double& number : result) number = activate(op.gating.activation, std::min(number, limit));
  if (!given(op.up.weight)) return result;
  std::ranges::transform(result, project(op.up), result.begin(), [&](double gate, double up) {
    return gate * (std::clamp(up, -limit, limit) + op.gating.up_offset);
  });
  return result;
}

void combine_parts(Reference& reference, const CombineExperts& op, std::span<const double> parts) {
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<double> out = reference.row(op.out, r);
    const std::span<const double> shares = reference.row(op.shares, r);
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = given(op.residual) ? reference.row(op.residual, r)[i] : 0;
      for (size_t choice = 0; choice < shares.size(); ++choice) {
        out[i] += shares[choice] * parts[(r * shares.size() + choice) * out.size() + i];
      }
    }
  }
}

}  // namespace

Route record(Program& program, Route op) {
  const int experts = program[op.logits].width;
  program.expect(Route::kName, op.logits, std::min(experts, kMaxExperts), DType::f32);
  program.expect(Route::kName, op.expert_scales, experts, 1);
  program.expect(Route::kName, op.choice_bias, experts, 1);
  if (op.kept_groups == op.groups) op.groups = op.kept_groups = 1;
  const bool needs_sigmoid = op.groups > 1 || given(op.choice_bias);
  if (experts % op.groups != 0 || op.kept_groups > op.groups || (op.groups > 1 && experts < 2 * op.groups) ||
      op.chosen > experts / op.groups * op.kept_groups || (needs_sigmoid && op.scores != RouterScores::sigmoid)) {
    program.refuse({ErrorKind::bad_input, formatted("{}: cannot choose {} of {} experts from {} of {} groups",
                                                    Route::kName, op.chosen, experts, op.kept_groups, op.groups)});
  }
  op.choices = program.output(op.choices, op.chosen, DType::i32);
  op.shares = program.output(op.shares, op.chosen, DType::f32);
  program.append(op);
  return op;
}

void evaluate(Reference& reference, const Route& op) {
  std::vector<double> leads(reference.rows(), std::numeric_limits<double>::infinity());
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<const double> logits = reference.row(op.logits, r);
    const std::vector<double> scores = router_scores(op.scores, logits);
    std::vector<double> merits(logits.begin(), logits.end());
    if (op.scores == RouterScores::sigmoid) merits = scores;
    if (given(op.choice_bias)) {
      std::ranges::transform(merits, reference.vector(op.choice_bias), merits.begin(), std::plus());
    }
    if (op.groups > 1) leads[r] = drop_worst_groups(op, merits);

    std::vector<int> chosen = best_first(merits);
    leads[r] = std::min(leads[r], lead_of(merits, chosen, op.chosen));
    chosen.resize(op.chosen);
    double total = kLeastScoreSum;
    for (const int expert : chosen) total += scores[expert];
    std::ranges::copy(chosen, reference.row(op.choices, r).begin());
    std::ranges::transform(chosen, reference.row(op.shares, r).begin(), [&](int expert) {
      const double own_scale = given(op.expert_scales) ? reference.vector(op.expert_scales)[expert] : 1;
      return scores[expert] / (op.renormalize ? total : 1) * op.scale * own_scale;
    });
  }
  reference.note_leads(std::move(leads));
}

ValueId record(Program& program, ExpertLinear op, DType type) {
  const int outputs = check_expert_linear(program, ExpertLinear::kName, op);
  const int inputs = program[op.projection.weight].columns;
  const int chosen = program[op.choices].width;
  program.expect(ExpertLinear::kName, op.in, program[op.in].width == inputs ? inputs : chosen * inputs,
                 program.operand_type());
  op.out = program.output(op.out, chosen * outputs, type);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const ExpertLinear& op) {
  std::vector<double> x(reference.all(op.in).begin(), reference.all(op.in).end());
  reference.round_input(x, op.projection.weight);
  std::ranges::copy(run_experts(reference, op, x), reference.all(op.out).begin());
}

ValueId record(Program& program, CombineExperts op) {
  const int chosen = program[op.shares].width;
  const int width = divide_up(program[op.in].width, chosen);
  program.expect(CombineExperts::kName, op.in, chosen * width, DType::f32);
  program.expect(CombineExperts::kName, op.shares, chosen, DType::f32);
  program.expect(CombineExperts::kName, op.residual, width, DType::f32);
  op.out = program.output(op.out, width, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const CombineExperts& op) { combine_parts(reference, op, reference.all(op.in)); }

ValueId record(Program& program, FusedMoe op) {
  const int inputs = program[op.projection.weight].columns;
  const int hidden = check_expert_linear(program, FusedMoe::kName, op.first());
  const int outputs = check_expert_linear(program, FusedMoe::kName, op.second());
  if (const Status alike = program[op.down.weight].check_bank(program[op.projection.weight].experts()); !alike) {
    program.refuse(alike.error());
  }
  program.expect(FusedMoe::kName, op.in, inputs, given(op.norm.weight) ? DType::f32 : program.operand_type());
  program.expect(FusedMoe::kName, op.norm.weight, inputs, 1);
  program.expect(FusedMoe::kName, op.down.weight, outputs, hidden);
  program.expect(FusedMoe::kName, op.shares, program[op.choices].width, DType::f32);
  program.expect(FusedMoe::kName, op.residual, outputs, DType::f32);
  op.out = program.output(op.out, outputs, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const FusedMoe& op) {
  std::vector<double> x(reference.all(op.in).begin(), reference.all(op.in).end());
  if (given(op.norm.weight)) apply_norm(reference, op.norm, x);
  reference.round_input(x, op.projection.weight);
  std::vector<double> hidden = run_experts(reference, op.first(), x);
  reference.round_input(hidden, op.down.weight);
  combine_parts(reference, {.shares = op.shares, .residual = op.residual, .out = op.out},
                run_experts(reference, op.second(), hidden));
}

void expand(Program& program, const FusedMoe& op, Bucket /*bucket*/) {
  ExpertLinear first = op.first();
  ExpertLinear second = op.second();
  first.in = given(op.norm.weight) ? record(program, RmsNorm{op.in, op.norm}, program.operand_type()) : op.in;
  second.in = record(program, first, program.operand_type());
  record(program, CombineExperts{record(program, second), op.shares, op.residual, op.out});
}

ValueId record(Program& program, FusedRoutedMoe op) {
  const size_t recorded = program.ops().size();
  op.route = record(program, op.route);
  op.mixture.choices = op.route.choices;
  op.mixture.shares = op.route.shares;
  op.mixture.out = record(program, op.mixture);
  program.take_ops_from(recorded);  // only their checks and their outputs are wanted
  program.append(op);
  return op.mixture.out;
}

void evaluate(Reference& reference, const FusedRoutedMoe& op) {
  evaluate(reference, op.route);
  evaluate(reference, op.mixture);
}

void expand(Program& program, const FusedRoutedMoe& op, Bucket /*bucket*/) {
  program.append(op.route);
  program.append(op.mixture);
}

}  // namespace lanefold
