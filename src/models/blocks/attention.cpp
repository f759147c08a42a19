#include "models/blocks/attention.h"

namespace lanefold {
namespace {

BlockOutput attention_with(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                           const HeadNorms& norms, Norm sub_norm = {}) {
  const Projection qkv = load_qkv(weights, x.width, config);
  const Projection output = load_attention_output(weights, x.width, config).projection;
  return attend(weights.recorder(), x, qkv, {output, sub_norm}, config, norms);
}

Scoring scoring_of(CacheId cache, const AttentionConfig& config) {
  return {cache, config.query_heads, config.scale, config.window};
}

}  // namespace

int split_into_heads(const Config& config, std::string_view heads_key, int width, int heads) {
  if (width % heads == 0 && width / heads <= kMaxHeadSize) return width / heads;
  config.refuse(heads_key,
                formatted("which does not split a width of {} into equal heads of at most {}", width, kMaxHeadSize));
  return 1;
}

BlockOutput attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config) {
  return attention_with(x, weights, config, {});
}

BlockOutput qk_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                              const NormConfig& norm) {
  return attention_with(x, weights, config, load_head_norms(weights, config, norm));
}

BlockOutput sub_norm_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                               const NormConfig& norm) {
  return attention_with(x, weights, config, {}, load_norm(weights / "attn_sub_norm", config.query_width(), norm));
}

BlockOutput attend(Recorder& recorder, const BlockInput& x, Projection qkv, const LastLinear& last,
                   const AttentionConfig& config, const HeadNorms& norms) {
  const FusedRopeQkAppend append = append_keys(recorder, x, qkv, config, norms);
  return {read_cache(recorder.program(), append, config, input_type(recorder, last)), last};
}

Projection load_qkv(const Scope& weights, int inputs, const AttentionConfig& config, std::string_view values) {
  const Scope q = weights / "q_proj";
  const Scope k = weights / "k_proj";
  const Scope v = weights / values;
  const int queries = config.query_width();
  const int keys = config.kv_width();
  Projection qkv{weights.add(stack({q.matrix(queries, inputs), k.matrix(keys, inputs), v.matrix(keys, inputs)}))};
  if (config.qkv_bias) qkv.bias = weights.add(stack({q.bias(queries), k.bias(keys), v.bias(keys)}));
  return qkv;
}

HeadNorms load_head_norms(const Scope& weights, const AttentionConfig& config, const NormConfig& norm) {
  return {load_norm(weights / "q_norm", config.head_size, norm), load_norm(weights / "k_norm", config.head_size, norm)};
}

LastLinear load_attention_output(const Scope& weights, int outputs, const AttentionConfig& config) {
  return {load_projection(weights / "o_proj", outputs, config.query_width(), config.output_bias)};
}

FusedRopeQkAppend append_keys(Recorder& recorder, const BlockInput& x, Projection qkv, const AttentionConfig& config,
                              const HeadNorms& norms) {
  const CacheId cache = recorder.program().add(Cache{config.kv_heads, config.head_size, config.window});
  const Rope rope = load_rope(recorder, config.rope);
  return {.qkv = recorder.linear({x.value, x.norm, qkv}),
          .query_heads = config.query_heads,
          .query_norm = norms.query,
          .key_norm = norms.key,
          .rope = rope,
          .cache = cache,
          .value_norm = norms.value};
}

ValueId read_cache(Program& program, const FusedRopeQkAppend& append, const AttentionConfig& config, DType type,
                   WeightId sinks) {
  const ValueId out = program.output(ValueId::none, config.query_width(), type);
  return record(program,
                FusedRopeAttention{append, {.scoring = scoring_of(append.cache, config), .sinks = sinks, .out = out}});
}

ValueId read_cache(Program& program, ValueId queries, CacheId cache, const AttentionConfig& config, DType type) {
  const ValueId out = program.output(ValueId::none, config.query_width(), type);
  return record(program, PagedAttention{.queries = queries, .scoring = scoring_of(cache, config), .out = out});
}

}  // namespace lanefold
