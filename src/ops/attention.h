#pragma once

// Causal attention over paged keys and values, which this step's rows have already joined.
//
// Every port cuts the keys into spans at multiples of kSpanTokens, takes each span's softmax afresh, and folds the
// spans' states from the left. So a row's bits depend on neither its batch mates nor the way its prompt was chunked.

#include "ops/operands.h"

namespace lanefold {

constexpr int kSpanTokens = 128;

/// Which keys a query scores, and how.
struct Scoring {
  CacheId cache = CacheId::none;
  int query_heads = 0;  // a multiple of the cache's heads
  float scale = 1;
  int window = 0;      // a row sees this many positions, its own included; 0 for all
  float soft_cap = 0;  // a score becomes soft_cap * tanh(score / soft_cap); 0 for none
};

/// Its ports are `paged_attention_prefill` and `paged_attention_decode`.
struct PagedAttention {
  static constexpr std::string_view kName = "paged_attention";
  ValueId queries = ValueId::none;  // of the program's operand type
  Scoring scoring;
  WeightId sinks = WeightId::none;  // optional: for each head, the score of a key whose value is zero
  ValueId out = ValueId::none;      // of the program's operand type

  Operands operands() const { return {.reads = {queries}, .writes = {out}, .vectors = {sinks}}; }
};
ValueId record(Program& program, PagedAttention op);
void evaluate(Reference& reference, const PagedAttention& op);
void expand(Program& program, const PagedAttention& op, Bucket bucket);

/// Each span's own attention. A span with no visible key has a log-sum of -inf, and its state may hold anything.
struct AttentionPartial {
  static constexpr std::string_view kName = "paged_attention_decode_v2_partial";
  ValueId queries = ValueId::none;
  Scoring scoring;
  int spans = 0;
  ValueId states = ValueId::none;    // f32 [head][span][head size], normalised
  ValueId log_sums = ValueId::none;  // f32 [head][span]: ln of the sum of exp(score)

  Operands operands() const { return {.reads = {queries}, .writes = {states, log_sums}}; }
};
/// Gives the op back with both outputs made.
AttentionPartial record(Program& program, AttentionPartial op);
void evaluate(Reference& reference, const AttentionPartial& op);

/// Folds the spans' states, after the sink. With no finite part the result is zero.
struct MergeStates {
  static constexpr std::string_view kName = "paged_attention_merge_states";
  ValueId states = ValueId::none;
  ValueId log_sums = ValueId::none;
  int heads = 0;
  int spans = 0;
  WeightId sinks = WeightId::none;
  ValueId out = ValueId::none;  // of the program's operand type

  Operands operands() const { return {.reads = {states, log_sums}, .writes = {out}, .vectors = {sinks}}; }
};
ValueId record(Program& program, MergeStates op);
void evaluate(Reference& reference, const MergeStates& op);

}  // namespace lanefold
