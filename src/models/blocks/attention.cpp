#include "models/blocks/attention.h"

namespace lanefold {
namespace {

/// The three projections as one, so that one launch reads them all.
Projection load_qkv(const Scope& weights, int inputs, const AttentionConfig& config) {
  const Scope q = weights / "q_proj";
  const Scope k = weights / "k_proj";
  const Scope v = weights / "v_proj";
  const int queries = config.query_width();
  const int keys = config.kv_width();
  Projection qkv{weights.add(stack({q.matrix(queries, inputs), k.matrix(keys, inputs), v.matrix(keys, inputs)}))};
  if (config.qkv_bias) qkv.bias = weights.add(stack({q.bias(queries), k.bias(keys), v.bias(keys)}));
  return qkv;
}

BlockOutput attention_with(const BlockInput& x, const Scope& weights, const AttentionConfig& config, Norm query_norm,
                           Norm key_norm, Norm sub_norm = {}) {
  const Projection qkv = load_qkv(weights, x.width, config);
  const Projection output = load_projection(weights / "o_proj", x.width, config.query_width(), config.output_bias);
  return attend(weights.recorder(), x, qkv, {output, sub_norm}, config, query_norm, key_norm);
}

}  // namespace

int split_into_heads(const Config& config, std::string_view heads_key, int width, int heads) {
  if (width % heads == 0 && width / heads <= kMaxHeadSize) return width / heads;
  config.refuse(heads_key,
                formatted("which does not split a width of {} into equal heads of at most {}", width, kMaxHeadSize));
  return 1;
}

BlockOutput attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config) {
  return attention_with(x, weights, config, {}, {});
}

BlockOutput qk_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                              const NormConfig& norm) {
  const Norm query_norm = load_norm(weights / "q_norm", config.head_size, norm);
  const Norm key_norm = load_norm(weights / "k_norm", config.head_size, norm);
  return attention_with(x, weights, config, query_norm, key_norm);
}

BlockOutput sub_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                               const NormConfig& norm) {
  return attention_with(x, weights, config, {}, {}, load_norm(weights / "attn_sub_norm", config.query_width(), norm));
}

BlockOutput attend(Recorder& recorder, const BlockInput& x, Projection qkv, const LastLinear& last,
                   const AttentionConfig& config, Norm query_norm, Norm key_norm) {
  Program& program = recorder.program();
  const CacheId cache = program.add(Cache{config.kv_heads, config.head_size});
  const Rope rope = load_rope(recorder, config.rope);
  const ValueId projected = recorder.linear({x.value, x.norm, qkv});
  const ValueId queries =
      record(program, FusedRopeQkAppend{projected, config.query_heads, query_norm, key_norm, rope, cache});
  const Scoring scoring{cache, config.query_heads, config.scale, config.window};
  const ValueId out = program.output(ValueId::none, config.query_width(), input_type(recorder, last));
  return {record(program, PagedAttention{.queries = queries, .scoring = scoring, .out = out}), last};
}

}  // namespace lanefold
