// Gemma 3: a norm on both sides of each block, and windowed layers with a rope of their own.

#include <cmath>

#include "models/decoder_config.h"
#include "models/left_out.h"

namespace lanefold {
namespace {

// The multimodal checkpoints write only the keys that differ from these.
constexpr std::string_view kDefaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
  "max_position_embeddings": 131072, "rope_theta": 1000000, "rope_local_base_freq": 10000,
  "sliding_window": 4096, "sliding_window_pattern": 6, "tie_word_embeddings": true
})";

DecoderConfig read_gemma3_config(const Config& config) {
  const Config ropes = config.section("rope_parameters");
  if (ropes.has("rope_type")) config.refuse("rope_parameters", "but Gemma 3 needs a section for each layer type");
  if (config.has("attn_logit_softcapping")) {
    config.refuse("attn_logit_softcapping", "but Gemma 3 does not cap its scores", ErrorKind::unsupported);
  }
  if (config.flag("use_bidirectional_attention")) {
    config.refuse("use_bidirectional_attention", "but lanefold runs only causal models", ErrorKind::unsupported);
  }

  const Config scaling = config.section("rope_scaling");
  DecoderConfig decoder = read_decoder(config, scaling.empty() ? ropes.section("full_attention") : scaling);
  decoder.norm.offset = 1;
  decoder.mlp.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  const int period = config.size("sliding_window_pattern");
  read_windows(config, decoder, [&](int layer) { return (layer + 1) % period != 0; });

  const double scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar"));
  const RopeConfig local_rope =
      read_rope(config, ropes.section("sliding_attention"), decoder.attention[0].head_size, "rope_local_base_freq");
  for (AttentionConfig& heads : decoder.attention) {
    heads.scale = static_cast<float>(scale);
    if (heads.window > 0) heads.rope = local_rope;
  }
  return decoder;
}

int record_text(const Config& file, const Scope& model, const Scope& head) {
  const DecoderConfig config = read_gemma3_config(file.with_defaults(kDefaults));
  const NormConfig& norm = config.norm;

  const TokenTables tables = load_token_tables(model / "embed_tokens", head, config.tokens);
  Stream x = embed(model.recorder(), tables, std::sqrt(static_cast<float>(config.tokens.width)));
  for (const Scope& layer : model.list("layers", config.layers)) {
    const AttentionConfig& heads = config.attention[layer.index()];
    const BlockInput before_attention = rms_norm(x, layer / "input_layernorm", norm);
    const Stream attended = rms_norm(qk_norm_attention(before_attention, layer / "self_attn", heads, norm),
                                     layer / "post_attention_layernorm", norm);
    const BlockInput before_mlp = add_and_rms_norm(x, attended, layer / "pre_feedforward_layernorm", norm);
    x += rms_norm(gated_mlp(before_mlp, layer / "mlp", config.mlp), layer / "post_feedforward_layernorm", norm);
  }
  const auto soft_cap = static_cast<float>(file.positive("final_logit_softcapping", 0));
  predict(model.recorder(), rms_norm(output_rows(x), model / "norm", norm), tables, soft_cap);
  return config.max_context;
}

}  // namespace

int record_gemma3_text(const Config& file, const Scope& weights) {
  return record_text(file, weights / "model", weights / "lm_head");
}

int record_gemma3(const Config& file, const Scope& weights) {
  // The released checkpoints keep a whole text model under `language_model`; later ones keep all parts under `model`.
  const bool released = (weights / "language_model").exists();
  const Scope parts = released ? weights : weights / "model";
  leave_out_tower("vision", {parts / "vision_tower", parts / "multi_modal_projector"});

  const Config text = file.section("text_config");
  return released ? record_gemma3_text(text, weights / "language_model")
                  : record_text(text, parts / "language_model", weights / "lm_head");
}

}  // namespace lanefold
