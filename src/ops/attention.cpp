#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/program.h"
#include "ops/reference.h"

namespace lanefold {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

/// A softmax-weighted mean, from its terms.
class SoftmaxMean {
 public:
  /// An empty `value` stands for zeros.
  void add(double score, std::span<const double> value = {}) {
    if (score != kNoScore) terms_.push_back({score, value});
  }

  /// Writes the mean, and gives the log of the sum of exp(score).
  double write(std::span<double> mean) const {
    std::ranges::fill(mean, 0);
    if (terms_.empty()) return kNoScore;
    const double top = std::ranges::max(terms_, {}, &Term::score).score;
    double total = 0;
    for (const Term& term : terms_) total += std::exp(term.score - top);
    for (const Term& term : terms_) {
      const double share = std::exp(term.score - top) / total;
      for (size_t i = 0; i < term.value.size(); ++i) mean[i] += share * term.value[i];
    }
    return top + std::log(total);
  }

 private:
  struct Term {
    double score;
    std::span<const double> value;
  };
  std::vector<Term> terms_;
};

/// One query head's terms for the positions that it sees within [begin, end).
SoftmaxMean score_keys(Reference& reference, ValueId queries, const Scoring& scoring, int r, int head, int begin,
                       int end) {
  const Cache& cache = reference.program()[scoring.cache];
  const Row row = reference.batch().rows[r].in(cache.windowed());
  const auto size = static_cast<size_t>(cache.head_size);
  const std::span<const double> query = reference.row(queries, r).subspan(head * size, size);
  const size_t kv_start = head / (scoring.query_heads / cache.heads) * size;
  if (scoring.window > 0) begin = std::max(begin, row.position + 1 - scoring.window);

  SoftmaxMean mean;
  for (int position = begin; position < std::min(end, row.position + 1); ++position) {
    const Reference::Slot& slot = reference.stored(scoring.cache, reference.batch().view().slot_of(row, position));
    double score = scoring.scale * std::inner_product(query.begin(), query.end(), &slot.keys[kv_start], 0.0);
    if (scoring.soft_cap > 0) score = scoring.soft_cap * std::tanh(score / scoring.soft_cap);
    mean.add(score, std::span(slot.values).subspan(kv_start, size));
  }
  return mean;
}

/// Gives the width of the queries.
int check_scoring(Program& program, std::string_view name, ValueId queries, const Scoring& scoring) {
  const Cache& cache = program[scoring.cache];
  if (scoring.query_heads % cache.heads != 0) {
    program.refuse({ErrorKind::bad_input, formatted("{}: {} query heads cannot share {} KV heads evenly", name,
                                                    scoring.query_heads, cache.heads)});
  }
  if (cache.windowed() && (scoring.window == 0 || scoring.window > cache.window)) {
    program.refuse({ErrorKind::bad_input, formatted("{}: its cache keeps only {} tokens", name, cache.window)});
  }
  const int width = scoring.query_heads * cache.head_size;
  program.expect(name, queries, width, program.operand_type());
  return width;
}

}  // namespace

ValueId record(Program& program, PagedAttention op) {
  const int width = check_scoring(program, PagedAttention::kName, op.queries, op.scoring);
  program.expect(PagedAttention::kName, op.sinks, op.scoring.query_heads, 1);
  op.out = program.output(op.out, width, program.operand_type());
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const PagedAttention& op) {
  const auto size = static_cast<size_t>(reference.program()[op.scoring.cache].head_size);
  for (int r = 0; r < reference.rows(); ++r) {
    for (int head = 0; head < op.scoring.query_heads; ++head) {
      SoftmaxMean mean = score_keys(reference, op.queries, op.scoring, r, head, 0, std::numeric_limits<int>::max());
      if (given(op.sinks)) mean.add(reference.vector(op.sinks)[head]);
      mean.write(reference.row(op.out, r).subspan(head * size, size));
    }
  }
}

void expand(Program& program, const PagedAttention& op, Bucket bucket) {
  const int spans = divide_up(bucket.context, kSpanTokens);
  const AttentionPartial partial = record(program, AttentionPartial{op.queries, op.scoring, spans});
  record(program, MergeStates{partial.states, partial.log_sums, op.scoring.query_heads, spans, op.sinks, op.out});
}

AttentionPartial record(Program& program, AttentionPartial op) {
  const int width = check_scoring(program, AttentionPartial::kName, op.queries, op.scoring);
  op.states = program.output(op.states, width * op.spans, DType::f32);
  op.log_sums = program.output(op.log_sums, op.scoring.query_heads * op.spans, DType::f32);
  program.append(op);
  return op;
}

void evaluate(Reference& reference, const AttentionPartial& op) {
  const auto size = static_cast<size_t>(reference.program()[op.scoring.cache].head_size);
  for (int r = 0; r < reference.rows(); ++r) {
    for (int part = 0; part < op.scoring.query_heads * op.spans; ++part) {
      const int begin = part % op.spans * kSpanTokens;
      const SoftmaxMean mean =
          score_keys(reference, op.queries, op.scoring, r, part / op.spans, begin, begin + kSpanTokens);
      const std::span<double> state = reference.row(op.states, r).subspan(part * size, size);
      const double log_sum = reference.row(op.log_sums, r)[part] = mean.write(state);
      if (log_sum == kNoScore) std::ranges::fill(state, Reference::kAnything);
    }
  }
}

ValueId record(Program& program, MergeStates op) {
  const int width = round_up(program[op.states].width, op.heads * op.spans);
  program.expect(MergeStates::kName, op.states, width, DType::f32);
  program.expect(MergeStates::kName, op.log_sums, op.heads * op.spans, DType::f32);
  program.expect(MergeStates::kName, op.sinks, op.heads, 1);
  op.out = program.output(op.out, width / op.spans, program.operand_type());
  program.append(op);
  return op.out;
}

void evaluate(Reference& reference, const MergeStates& op) {
  const auto size = static_cast<size_t>(reference.program()[op.out].width / op.heads);
  for (int r = 0; r < reference.rows(); ++r) {
    for (int head = 0; head < op.heads; ++head) {
      SoftmaxMean mean;
      if (given(op.sinks)) mean.add(reference.vector(op.sinks)[head]);
      for (int part = head * op.spans; part < (head + 1) * op.spans; ++part) {
        mean.add(reference.row(op.log_sums, r)[part], reference.row(op.states, r).subspan(part * size, size));
      }
      mean.write(reference.row(op.out, r).subspan(head * size, size));
    }
  }
}

}  // namespace lanefold
