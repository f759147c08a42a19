#pragma once

#include <span>
#include <variant>
#include <vector>

#include "ops/attention.h"
#include "ops/bitlinear.h"
#include "ops/elementwise.h"
#include "ops/experts.h"
#include "ops/linear.h"
#include "ops/norm.h"
#include "ops/recurrent.h"
#include "ops/rope_attention.h"
#include "ops/rows.h"
#include "ops/sample.h"

namespace lanefold {

using Op = std::variant<Embed, SelectRows, Slice,                                           //
                        Add, Scale, Activate, SoftCap,                                      //
                        RmsNorm, GroupNorm, LayerNorm, FusedAddRmsNorm,                     //
                        Linear, FusedLinear, QuantizeRows, BitLinear,                       //
                        Rotate, KvAppend, FusedRopeQkAppend,                                //
                        PagedAttention, AttentionPartial, MergeStates, FusedRopeAttention,  //
                        Route, ExpertLinear, CombineExperts, FusedMoe, FusedRoutedMoe,      //
                        CausalConv, SsmScan, SsmUpdate, GatedDeltaRule,                     //
                        AdjustLogits, AddGumbelNoise, Argmax, SortFilter,                   //
                        GumbelMaxSample, RejectionSample, TokenLogprob>;

struct OpKind {
  std::string_view name;
  bool fused;  // it has an expansion
};

/// In the order of Op's alternatives.
std::span<const OpKind> op_kinds();

inline const OpKind& kind_of(const Op& op) { return op_kinds()[op.index()]; }
Operands operands_of(const Op& op);

/// The simpler ops that a fused op stands for, with their new values added to `program`. Empty for any other op.
std::vector<Op> expansion_of(const Op& op, Program& program, Bucket bucket);

}  // namespace lanefold
