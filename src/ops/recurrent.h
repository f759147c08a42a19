#pragma once

// Ops that carry a state from each token of a sequence to the next. A sequence's state lies in its slot, and is taken
// to be zero at position 0, so a slot needs no clearing. Every port goes token by token in f32: the bits do not depend
// on how a prompt is chunked.

#include <limits>

#include "ops/operands.h"

namespace lanefold {

/// Twice what models have.
constexpr int kMaxConvTaps = 8;

/// silu(bias + the sum over j of weight[channel][j] * in[position + 1 - taps + j][channel])
struct CausalConv {
  static constexpr std::string_view kName = "causal_conv";
  Columns in;
  int channels = 0;
  int taps = 0;
  WeightId weight = WeightId::none;  // a vector
  WeightId bias = WeightId::none;    // optional
  StateId state = StateId::none;     // the last taps - 1 inputs; made when the op is recorded
  ValueId out = ValueId::none;       // f32

  Operands operands() const { return {.reads = {in.value}, .writes = {out}, .vectors = {weight, bias}}; }
};
ValueId record(Program& program, CausalConv op);
void evaluate(Reference& reference, const CausalConv& op);

/// What each head forgets: exp(rate * step), where step = clamp(softplus(its column of `steps` + bias), least, most).
struct Decay {
  Columns steps;
  WeightId bias = WeightId::none;
  WeightId rates = WeightId::none;  // negative: -exp(A_log)
  float least_step = 0;
  float most_step = std::numeric_limits<float>::infinity();
};

/// Mamba-2's scan. For each head, S = decay * S + step * x Bᵀ, and out = S C + skip * x.
struct SsmScan {
  static constexpr std::string_view kName = "ssm_scan";
  ValueId in = ValueId::none;  // f32: every head's x, every group's B, every group's C
  int heads = 0;
  int head_size = 0;
  int groups = 1;  // of neighbouring heads, which share B and C
  int state_size = 0;
  Decay decay;
  WeightId skips = WeightId::none;
  StateId state = StateId::none;  // made when the op is recorded
  ValueId out = ValueId::none;    // f32

  LANEFOLD_PORTABLE int width() const { return heads * head_size; }
  LANEFOLD_PORTABLE int in_width() const { return width() + 2 * groups * state_size; }
  LANEFOLD_PORTABLE int b_column(int head) const { return width() + head / (heads / groups) * state_size; }
  LANEFOLD_PORTABLE int c_column(int head) const { return b_column(head) + groups * state_size; }
  Operands operands() const {
    return {.reads = {in, decay.steps.value}, .writes = {out}, .vectors = {decay.bias, decay.rates, skips}};
  }
};
ValueId record(Program& program, SsmScan op);
void evaluate(Reference& reference, const SsmScan& op);

/// The scan, times silu(gate).
struct SsmUpdate {
  static constexpr std::string_view kName = "ssm_update";
  SsmScan scan;
  Columns gate;

  Operands operands() const {
    Operands all = scan.operands();
    all.reads = {scan.in, scan.decay.steps.value, gate.value};
    return all;
  }
};
ValueId record(Program& program, SsmUpdate op);
void evaluate(Reference& reference, const SsmUpdate& op);
void expand(Program& program, const SsmUpdate& op, Bucket bucket);

/// Added to the squared length of a delta net's query or key before it is divided by that length.
constexpr float kDeltaEpsilon = 1e-6F;

/// The gated delta net. With q and k scaled to length 1, for each value head:
/// S = decay * S; S += sigmoid(strength) * (v - S k) kᵀ; out = S q / sqrt(key_size).
struct GatedDeltaRule {
  static constexpr std::string_view kName = "gated_delta_rule";
  ValueId in = ValueId::none;  // f32: every key head's q, every key head's k, every value head's v
  int key_heads = 0;
  int key_size = 0;
  int value_heads = 0;  // a multiple of the key heads
  int value_size = 0;
  bool tiled = false;  // value heads take the key heads in turn, as in a GGUF; otherwise neighbours share one
  Decay decay;
  Columns strengths;
  StateId state = StateId::none;  // made when the op is recorded
  ValueId out = ValueId::none;    // f32

  LANEFOLD_PORTABLE int width() const { return value_heads * value_size; }
  LANEFOLD_PORTABLE int in_width() const { return value_column(value_heads); }
  LANEFOLD_PORTABLE int query_column(int head) const {
    return (tiled ? head % key_heads : head / (value_heads / key_heads)) * key_size;
  }
  LANEFOLD_PORTABLE int key_column(int head) const { return query_column(head) + key_heads * key_size; }
  LANEFOLD_PORTABLE int value_column(int head) const { return 2 * key_heads * key_size + head * value_size; }
  Operands operands() const {
    return {.reads = {in, decay.steps.value, strengths.value}, .writes = {out}, .vectors = {decay.bias, decay.rates}};
  }
};
ValueId record(Program& program, GatedDeltaRule op);
void evaluate(Reference& reference, const GatedDeltaRule& op);

}  // namespace lanefold
