#pragma once

#include "models/blocks/rope.h"
#include "models/blocks/stream.h"

namespace lanefold {

/// Above those of any real model, and low enough that their products fit an int.
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadSize = 1024;

struct AttentionConfig {
  int query_heads = 1;
  int kv_heads = 1;
  int head_size = 1;
  float scale = 1;  // of the scores
  int window = 0;   // 0 for none
  RopeConfig rope;
  bool qkv_bias = false;
  bool output_bias = false;

  int query_width() const { return query_heads * head_size; }
  int kv_width() const { return kv_heads * head_size; }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
};

/// `width / heads`, where the config holds `heads` under `heads_key`. It must come out even.
int split_into_heads(const Config& config, std::string_view heads_key, int width, int heads);

/// Causal self-attention from q_proj, k_proj, v_proj and o_proj. It keeps paged keys and values.
BlockOutput attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config);

/// The same, with q_norm and k_norm applied to each head before the rope.
BlockOutput qk_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                              const NormConfig& norm);

/// The same as the first, with attn_sub_norm before o_proj.
BlockOutput sub_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                               const NormConfig& norm);

/// Each is optional.
struct HeadNorms {
  Norm query;
  Norm key;
  Norm value;
};

/// For a family that stores its projections in its own way.
/// The rows of `qkv` are the queries', the keys' and the values', in that order.
BlockOutput attend(Recorder& recorder, const BlockInput& x, Projection qkv, const LastLinear& last,
                   const AttentionConfig& config, const HeadNorms& norms = {});

// The pieces of the above, for a family that does more between them.

/// q_proj, k_proj and `values` as one, so that one launch reads them all.
Projection load_qkv(const Scope& weights, int inputs, const AttentionConfig& config,
                    std::string_view values = "v_proj");
/// q_norm and k_norm.
HeadNorms load_head_norms(const Scope& weights, const AttentionConfig& config, const NormConfig& norm);
/// o_proj.
LastLinear load_attention_output(const Scope& weights, int outputs, const AttentionConfig& config);

/// Declares a cache, and projects what is to join it. read_cache records the rest.
FusedRopeQkAppend append_keys(Recorder& recorder, const BlockInput& x, Projection qkv, const AttentionConfig& config,
                              const HeadNorms& norms = {});
ValueId read_cache(Program& program, const FusedRopeQkAppend& append, const AttentionConfig& config, DType type,
                   WeightId sinks = WeightId::none);
/// For queries that are ready to be scored, in a layer that reads another's cache.
ValueId read_cache(Program& program, ValueId queries, CacheId cache, const AttentionConfig& config, DType type);

}  // namespace lanefold
