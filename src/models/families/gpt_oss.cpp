// gpt-oss: attention with sinks, a window in every other layer, and experts with biases and a clamped gate.

#include "models/blocks/experts.h"
#include "models/decoder_config.h"

namespace lanefold {
namespace {

constexpr std::string_view kGptOssDefaults = R"({
  "head_dim": 64, "num_key_value_heads": 8, "attention_bias": true, "sliding_window": 128, "rms_norm_eps": 1e-5,
  "num_experts": 128, "num_experts_per_tok": 4, "max_position_embeddings": 131072, "rope_theta": 150000,
  "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}
})";

BlockOutput attention_with_sinks(const BlockInput& x, const Scope& weights, const AttentionConfig& config) {
  Recorder& recorder = weights.recorder();
  const FusedRopeQkAppend append = append_keys(recorder, x, load_qkv(weights, x.width, config), config);
  const LastLinear last = load_attention_output(weights, x.width, config);
  const WeightId sinks = weights.add(weights.vector("sinks", {config.query_heads}));
  return {read_cache(weights.program(), append, config, input_type(recorder, last), sinks), last};
}

}  // namespace

int record_gpt_oss(const Config& file, const Scope& weights) {
  const Config settings = file.with_defaults(kGptOssDefaults);
  DecoderConfig config = read_decoder(settings);
  read_windows(settings, config, [](int layer) { return layer % 2 == 0; });
  ExpertsConfig experts = read_experts(settings, "intermediate_size", Activation::quick_gelu);
  experts.gating.limit = static_cast<float>(settings.positive("swiglu_limit", 7));
  experts.gating.up_offset = 1;
  experts.bias = true;

  const TokenTables tables = load_token_tables(weights / "model.embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables);
  for (const Scope& layer : weights.list("model.layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    x += attention_with_sinks(rms_norm(x, layer / "input_layernorm", config.norm), layer / "self_attn", heads);
    if (layer.index() == config.layers - 1) x = output_rows(x);
    const BlockInput before_mlp = rms_norm(x, layer / "post_attention_layernorm", config.norm);
    x += gated_experts(before_mlp, route(before_mlp, layer / "mlp.router", experts), layer / "mlp.experts", experts);
  }
  predict(weights.recorder(), rms_norm(x, weights / "model.norm", config.norm), tables);
  return config.max_context;
}

}  // namespace lanefold
