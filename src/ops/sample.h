#pragma once

// From f32 logits to tokens (i32, one a row). These belong to the head: row i follows the batch's output i.
// ops/sample_math.h defines the noise and the filters.

#include "ops/operands.h"

namespace lanefold {

/// The arguments of an op with one input and one output.
struct Unary {
  ValueId in = ValueId::none;
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {in}, .writes = {out}}; }
};

/// Copies the logits, with each row's bias and penalties, and -inf for what its mask forbids.
struct AdjustLogits : Unary {
  static constexpr std::string_view kName = "adjust_logits";
};
ValueId record(Program& program, AdjustLogits op);
void evaluate(Reference& reference, const AdjustLogits& op);

/// Gives every token's noisy score.
struct AddGumbelNoise : Unary {
  static constexpr std::string_view kName = "add_gumbel_noise";
};
ValueId record(Program& program, AddGumbelNoise op);
void evaluate(Reference& reference, const AddGumbelNoise& op);

/// Ties go to the lower id.
struct Argmax : Unary {
  static constexpr std::string_view kName = "argmax";
};
ValueId record(Program& program, Argmax op);
void evaluate(Reference& reference, const Argmax& op);

/// Copies the logits, with -inf for the tokens that the filters drop. It finds them by sorting.
struct SortFilter : Unary {
  static constexpr std::string_view kName = "sort_filter";
};
ValueId record(Program& program, SortFilter op);
void evaluate(Reference& reference, const SortFilter& op);

/// The token with the best noisy score. It ignores the filters.
struct GumbelMaxSample : Unary {
  static constexpr std::string_view kName = "gumbel_max_sample";
};
ValueId record(Program& program, GumbelMaxSample op);
void evaluate(Reference& reference, const GumbelMaxSample& op);
void expand(Program& program, const GumbelMaxSample& op, Bucket bucket);

/// The token with the best noisy score among those that the filters keep.
struct RejectionSample {
  static constexpr std::string_view kName = "rejection_sample";
  ValueId logits = ValueId::none;
  ValueId candidates = ValueId::none;  // GumbelMaxSample of the same logits, which is the first round
  ValueId out = ValueId::none;

  Operands operands() const { return {.reads = {logits, candidates}, .writes = {out}}; }
};
ValueId record(Program& program, RejectionSample op);
void evaluate(Reference& reference, const RejectionSample& op);
void expand(Program& program, const RejectionSample& op, Bucket bucket);

/// log softmax(logits) at the output's scored token, or else at the one in `tokens`.
struct TokenLogprob {
  static constexpr std::string_view kName = "token_logprob";
  ValueId logits = ValueId::none;
  ValueId tokens = ValueId::none;
  ValueId out = ValueId::none;  // f32, one a row

  Operands operands() const { return {.reads = {logits, tokens}, .writes = {out}}; }
};
ValueId record(Program& program, TokenLogprob op);
void evaluate(Reference& reference, const TokenLogprob& op);

/// Ends a model: records the whole sampler after `logits`, and sets the program's results.
void record_sampler(Program& program, ValueId logits);

}  // namespace lanefold
