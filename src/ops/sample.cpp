#include "ops/sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"
#include "ops/sample_math.h"

namespace lanefold {
namespace {

/// An op that gives f32 keeps the logits' width, and one that gives i32 gives a token.
template <class UnaryOp>
ValueId record_unary(Program& program, UnaryOp op, DType type) {
  const int width = program[op.in].width;
  program.expect(UnaryOp::kName, op.in, width, DType::f32);
  op.out = program.output(op.out, type == DType::i32 ? 1 : width, type);
  program.append(op);
  return op.out;
}

using Scores = std::vector<double>;

Scores copy_row(Reference& reference, ValueId value, int r) {
  return {reference.row(value, r).begin(), reference.row(value, r).end()};
}

Scores with_noise(const Batch& batch, int r, Scores logits) {
  const Output& output = batch.outputs[r];
  for (size_t token = 0; token < logits.size(); ++token) {
    logits[token] = noisy_score(static_cast<float>(logits[token]), output.sampling, batch.rows[output.row].position,
                                static_cast<TokenId>(token));
  }
  return logits;
}

/// The filters as llama.cpp states them, with probabilities in f64.
Scores with_filters(const Sampling& sampling, Scores logits) {
  if (!filters_anything(sampling)) return logits;
  Scores kept = logits;
  std::ranges::sort(kept, std::greater());
  const double top = kept.front();
  const auto keep_down_to = [&](double least) { std::erase_if(kept, [&](double logit) { return logit < least; }); };
  if (sampling.top_k > 0) keep_down_to(kept[std::min<size_t>(sampling.top_k, kept.size()) - 1]);
  if (sampling.top_p < 1) {
    Scores running(kept.size());
    std::transform_inclusive_scan(kept.begin(), kept.end(), running.begin(), std::plus(),
                                  [&](double logit) { return std::exp(logit - top); });
    keep_down_to(kept[std::ranges::lower_bound(running, running.back() * sampling.top_p) - running.begin()]);
  }
  keep_down_to(top + std::log(double{sampling.min_p}));
  std::ranges::replace_if(logits, [&](double logit) { return logit < kept.back(); }, -INFINITY);
  return logits;
}

double best_token(const Scores& scores) {
  return static_cast<double>(std::ranges::max_element(scores) - scores.begin());
}

}  // namespace

ValueId record(Program& program, AdjustLogits op) { return record_unary(program, op, DType::f32); }
ValueId record(Program& program, AddGumbelNoise op) { return record_unary(program, op, DType::f32); }
ValueId record(Program& program, SortFilter op) { return record_unary(program, op, DType::f32); }
ValueId record(Program& program, Argmax op) { return record_unary(program, op, DType::i32); }
ValueId record(Program& program, GumbelMaxSample op) { return record_unary(program, op, DType::i32); }

void evaluate(Reference& reference, const AdjustLogits& op) {
  std::ranges::copy(reference.all(op.in), reference.all(op.out).begin());
  for (int r = 0; r < reference.rows(); ++r) {
    const Output& output = reference.batch().outputs[r];
    for (const Adjustment& change :
         std::span(reference.batch().adjustments).subspan(output.first_adjustment, output.adjustment_count)) {
      double& logit = reference.row(op.out, r)[change.token];
      logit += change.bias;
      logit = (logit > 0 ? logit / change.repetition : logit * change.repetition) - change.penalty;
    }
    const BatchView batch = reference.batch().view();
    const std::span<double> row = reference.row(op.out, r);
    for (TokenId token = 0; token < std::ssize(row); ++token) {
      if (!batch.allows(output, token)) row[token] = -INFINITY;
    }
  }
}

void evaluate(Reference& reference, const AddGumbelNoise& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    std::ranges::copy(with_noise(reference.batch(), r, copy_row(reference, op.in, r)),
                      reference.row(op.out, r).begin());
  }
}

void evaluate(Reference& reference, const SortFilter& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    const Scores filtered = with_filters(reference.batch().outputs[r].sampling, copy_row(reference, op.in, r));
    std::ranges::copy(filtered, reference.row(op.out, r).begin());
  }
}

void evaluate(Reference& reference, const Argmax& op) {
  for (int r = 0; r < reference.rows(); ++r) reference.all(op.out)[r] = best_token(copy_row(reference, op.in, r));
}

void evaluate(Reference& reference, const GumbelMaxSample& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    reference.all(op.out)[r] = best_token(with_noise(reference.batch(), r, copy_row(reference, op.in, r)));
  }
}

void expand(Program& program, const GumbelMaxSample& op, Bucket /*bucket*/) {
  record(program, Argmax{{record(program, AddGumbelNoise{{op.in}}), op.out}});
}

ValueId record(Program& program, RejectionSample op) {
  program.expect(RejectionSample::kName, op.logits, program[op.logits].width, DType::f32);
  program.expect(RejectionSample::kName, op.candidates, 1, DType::i32);
  op.out = program.output(op.out, 1, DType::i32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const RejectionSample& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    Scores filtered = with_filters(reference.batch().outputs[r].sampling, copy_row(reference, op.logits, r));
    reference.all(op.out)[r] = best_token(with_noise(reference.batch(), r, std::move(filtered)));
  }
}

void expand(Program& program, const RejectionSample& op, Bucket /*bucket*/) {
  record(program, GumbelMaxSample{{record(program, SortFilter{{op.logits}}), op.out}});
}

ValueId record(Program& program, TokenLogprob op) {
  program.expect(TokenLogprob::kName, op.logits, program[op.logits].width, DType::f32);
  program.expect(TokenLogprob::kName, op.tokens, 1, DType::i32);
  op.out = program.output(op.out, 1, DType::f32);
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const TokenLogprob& op) {
  for (int r = 0; r < reference.rows(); ++r) {
    const std::span<double> logits = reference.row(op.logits, r);
    const TokenId scored = reference.batch().outputs[r].scored;
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const double logit : logits) total += std::exp(logit - top);
    const TokenId token = scored >= 0 ? scored : static_cast<TokenId>(reference.all(op.tokens)[r]);
    reference.all(op.out)[r] = logits[token] - top - std::log(total);
  }
}

void record_sampler(Program& program, ValueId logits) {
  const ValueId adjusted = record(program, AdjustLogits{{logits}});
  const ValueId tokens = record(program, RejectionSample{adjusted, record(program, GumbelMaxSample{{adjusted}})});
  program.set_results({logits, tokens, record(program, TokenLogprob{logits, tokens})});
}

}  // namespace lanefold
