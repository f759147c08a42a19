// Qwen 3.5: gated delta nets, with gated attention in every fourth layer. Its MLP is dense, or experts and a shared
// one.

#include "models/blocks/experts.h"
#include "models/blocks/prediction_head.h"
#include "models/blocks/recurrent.h"
#include "models/decoder_config.h"
#include "models/left_out.h"
#include "ops/derived_weights.h"

namespace lanefold {
namespace {

constexpr std::string_view kQwen35Defaults = R"({
  "head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25, "intermediate_size": 12288,
  "linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": 32, "linear_value_head_dim": 128,
  "num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512
})";

/// q_proj holds, for each head, its query and then a gate, whose sigmoid multiplies the head's result.
BlockOutput gated_attention(const BlockInput& x, const Scope& weights, const AttentionConfig& config,
                            const NormConfig& norm) {
  Recorder& recorder = weights.recorder();
  const auto load = [&](auto take) {
    const auto [queries, gates] = deal_rows(take(weights / "q_proj", 2 * config.query_width()), config.head_size);
    const Weight keys = take(weights / "k_proj", config.kv_width());
    const Weight values = take(weights / "v_proj", config.kv_width());
    return std::pair(weights.add(stack({queries, keys, values})), weights.add(gates));
  };
  Projection qkv;
  Projection gate;
  std::tie(qkv.weight, gate.weight) = load([&](const Scope& linear, int rows) { return linear.matrix(rows, x.width); });
  if (config.qkv_bias)
    std::tie(qkv.bias, gate.bias) = load([](const Scope& linear, int rows) { return linear.bias(rows); });

  const FusedRopeQkAppend append = append_keys(recorder, x, qkv, config, load_head_norms(weights, config, norm));
  const ValueId attended = read_cache(weights.program(), append, config, DType::f32);
  const Activate gated{recorder.linear({x.value, x.norm, gate}), Activation::sigmoid, attended};
  const LastLinear last = load_attention_output(weights, x.width, config);
  return {record(weights.program(), gated, input_type(recorder, last)), last};
}

void add_dense_mlp(Stream& x, const BlockInput& in, const Scope& weights, const Config& /*config*/, MlpConfig dense) {
  x += gated_mlp(in, weights, dense);
}

/// The shared expert's share is the sigmoid of a linear of its own.
void add_sparse_mlp(Stream& x, const BlockInput& in, const Scope& weights, const Config& config, MlpConfig shared) {
  x += sparse_mlp(in, weights, read_experts(config, "moe_intermediate_size", shared.activation));
  shared.width = config.size("shared_expert_intermediate_size");
  const Stream result = result_of(*x.recorder, gated_mlp(in, weights / "shared_expert", shared));
  const Projection gate{weights.add((weights / "shared_expert_gate").exact_matrix(1, in.width))};
  const ValueId share = x.recorder->linear({in.value, in.norm, gate, Activation::sigmoid});
  x.value = record(x.program(), CombineExperts{result.value, share, x.value});
}

int record_qwen3_5_with(decltype(add_dense_mlp) add_mlp, const Config& file, const Scope& weights) {
  const Config settings = text_section(file).with_defaults(kQwen35Defaults);
  DecoderConfig config = read_decoder(settings);
  config.tokens.tied = file.flag("tie_word_embeddings") || config.tokens.tied;
  const NormConfig norm{config.norm.epsilon, 1};
  const DeltaNetConfig delta = read_delta_net(settings);
  const int period = settings.size("full_attention_interval", 4);
  const std::vector<bool> recurs =
      read_recurrent_layers(settings, config.layers, [&](int layer) { return (layer + 1) % period != 0; });

  const auto add_layer = [&](Stream& x, const Scope& layer, bool is_recurrent) {
    const BlockInput in = rms_norm(x, layer / "input_layernorm", norm);
    x += is_recurrent ? delta_net(in, layer / "linear_attn", delta, norm.epsilon)
                      : gated_attention(in, layer / "self_attn", config.attention[layer.index()], norm);
    add_mlp(x, rms_norm(x, layer / "post_attention_layernorm", norm), layer / "mlp", settings, config.mlp);
  };

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  const PredictionHead head = find_prediction_head(weights, config.layers);
  if (weights.recorder().part() == Part::prediction_head) {
    Stream x = join_token_and_hidden(head, tables, norm);
    add_layer(x, head.layer, /*is_recurrent=*/false);
    predict_with_hidden(x, head.final_norm, norm, tables);
    return config.max_context;
  }
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) add_layer(x, layer, recurs[layer.index()]);
  predict_with_hidden(x, weights / "model.norm", norm, tables);

  for (const Scope& holder : {weights, weights / "model"}) {
    leave_out_tower("vision", {holder / "visual", holder / "vision_tower"});
  }
  return config.max_context;
}

}  // namespace

int record_qwen3_5(const Config& file, const Scope& weights) {
  return record_qwen3_5_with(add_dense_mlp, file, weights);
}

int record_qwen3_5_moe(const Config& file, const Scope& weights) {
  return record_qwen3_5_with(add_sparse_mlp, file, weights);
}

}  // namespace lanefold
