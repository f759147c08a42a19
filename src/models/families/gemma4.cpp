// Gemma 4: Gemma 3's layer, with wider heads where there is no window. Its models add, each to its own taste, inputs
// for each layer, keys and values that later layers share, keys that serve as values, and experts beside the MLP.

#include <charconv>
#include <cmath>
#include <numbers>

#include "models/blocks/experts.h"
#include "models/decoder_config.h"
#include "models/left_out.h"

namespace lanefold {
namespace {

constexpr std::string_view kGemma4Defaults = R"({
  "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512, "sliding_window": 512,
  "max_position_embeddings": 131072, "tie_word_embeddings": true, "vocab_size_per_layer_input": 262144,
  "hidden_size_per_layer_input": 256, "rope_parameters": {"sliding_attention": {"rope_theta": 10000},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1000000}}
})";
constexpr Word kCausalForText[] = {{"vision"}};

/// transformers 5 lists the sizes in which layers differ, where the published configs have keys for the global layers.
void read_head_sizes(const Config& config, std::vector<AttentionConfig>& layers) {
  const auto read = [](const Config& sizes, std::string_view size_key, std::string_view heads_key,
                       AttentionConfig& to) {
    to.head_size = sizes.integer(size_key, 1, kMaxHeadSize, to.head_size);
    if (!heads_key.empty()) to.kv_heads = sizes.integer(heads_key, 1, kMaxHeads, to.kv_heads);
    if (to.query_heads % to.kv_heads != 0) sizes.refuse(heads_key, "which does not divide the attention heads");
  };
  const Config listed = config.section("per_layer_config");
  for (const std::string& key : listed.keys()) {
    size_t layer = layers.size();
    std::from_chars(key.data(), key.data() + key.size(), layer);
    const Config own = listed.section(key);
    if (layer >= layers.size() || std::ssize(own.keys()) != int{own.has("head_dim")} + own.has("num_key_value_heads")) {
      return listed.refuse(key, "but must be a layer's head_dim and num_key_value_heads", ErrorKind::unsupported);
    }
    read(own, "head_dim", "num_key_value_heads", layers[layer]);
  }
  if (config.has("per_layer_config")) return;
  for (AttentionConfig& heads : layers) {
    if (heads.window > 0) continue;
    read(config, "global_head_dim", config.flag("attention_k_eq_v") ? "num_global_key_value_heads" : "", heads);
  }
}

DecoderConfig read_gemma4_config(const Config& config) {
  config.choice("use_bidirectional_attention", kCausalForText, "vision");
  const Config ropes = config.section("rope_parameters");
  const Config local_rope = ropes.section("sliding_attention");
  const Config global_rope =
      config.has("rope_scaling") ? config.section("rope_scaling") : ropes.section("full_attention");
  if (local_rope.empty() || global_rope.empty()) {
    config.refuse("rope_parameters", "but Gemma 4 needs a section for each layer type");
  }

  DecoderConfig decoder = read_decoder(config, local_rope);
  decoder.mlp.activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh");
  read_windows(config, decoder, [](int layer) { return (layer + 1) % 6 != 0; });
  decoder.attention.back().window = 0;  // as in transformers, whatever layer_types says
  read_head_sizes(config, decoder.attention);
  for (AttentionConfig& heads : decoder.attention) {
    heads.scale = 1;
    heads.rope = read_rope(config, heads.window > 0 ? local_rope : global_rope, heads.head_size);
  }
  return decoder;
}

/// Attention, whose last `num_kv_shared_layers` read the cache of the last layer of their kind that has one.
class SharingAttention {
 public:
  SharingAttention(const Config& config, const DecoderConfig& decoder)
      : config_(config),
        decoder_(decoder),
        first_sharer_(decoder.layers - config.integer("num_kv_shared_layers", 0, decoder.layers - 1, 0)) {}

  bool shares(int layer) const { return layer >= first_sharer_; }

  BlockOutput operator()(const BlockInput& x, const Scope& weights) {
    const AttentionConfig& heads = decoder_.attention[weights.index()];
    CacheId& cache = heads.window > 0 ? local_cache_ : global_cache_;
    if (shares(weights.index()) && !given(cache)) {
      config_.refuse("num_kv_shared_layers", formatted("which leaves layer {} no cache of its kind", weights.index()));
    }
    const LastLinear last = load_attention_output(weights, x.width, heads);
    const DType type = input_type(weights.recorder(), last);
    if (shares(weights.index()) && given(cache))
      return {read_cache(weights.program(), only_queries(x, weights, heads), cache, heads, type), last};
    const FusedRopeQkAppend append = append_own_keys(x, weights, heads);
    cache = append.cache;
    return {read_cache(weights.program(), append, heads, type), last};
  }

 private:
  FusedRopeQkAppend append_own_keys(const BlockInput& x, const Scope& weights, const AttentionConfig& heads) const {
    HeadNorms norms = load_head_norms(weights, heads, decoder_.norm);
    norms.value = {weights.recorder().constant("ones", std::vector<float>(heads.head_size, 1)), decoder_.norm.epsilon};
    const bool keys_are_values = heads.window == 0 && config_.flag("attention_k_eq_v");
    const Projection qkv = load_qkv(weights, x.width, heads, keys_are_values ? "k_proj" : "v_proj");
    return append_keys(weights.recorder(), x, qkv, heads, norms);
  }

  ValueId only_queries(const BlockInput& x, const Scope& weights, const AttentionConfig& heads) const {
    // The published checkpoints hold these all the same.
    for (const std::string_view unused : {"k_proj", "v_proj", "k_norm"}) (weights / unused).ignore();
    Recorder& recorder = weights.recorder();
    const Projection projection = load_projection(weights / "q_proj", heads.query_width(), x.width, heads.qkv_bias);
    const RmsNorm norm{recorder.linear({x.value, x.norm, projection}),
                       load_norm(weights / "q_norm", heads.head_size, decoder_.norm)};
    const Rotate turn{record(weights.program(), norm), heads.head_size, load_rope(recorder, heads.rope)};
    return record(weights.program(), turn, weights.program().operand_type());
  }

  const Config& config_;
  const DecoderConfig& decoder_;
  int first_sharer_;
  CacheId local_cache_ = CacheId::none;
  CacheId global_cache_ = CacheId::none;
};

/// The inputs of all layers, side by side: (a table's row + a normed projection of the embedding) / sqrt(2).
ValueId layer_inputs(const Stream& x, const Scope& model, const Config& settings, const DecoderConfig& config,
                     int size) {
  constexpr float kHalfRoot = std::numbers::sqrt2_v<float> / 2;
  const int width = config.layers * size;
  const int tokens = settings.integer("vocab_size_per_layer_input", config.tokens.vocabulary, kMaxVocabulary);
  const WeightId table = model.add((model / "embed_tokens_per_layer").token_table(tokens, width));
  Stream inputs = embed(*x.recorder, {table}, std::sqrt(static_cast<float>(size)) * kHalfRoot);

  // The projection is to be divided by the root of the stream's width, which its norm sees only in its epsilon.
  const Projection projection = load_projection(model / "per_layer_model_projection", width, x.width());
  const Norm norm = scaled_norm((model / "per_layer_projection_norm").gain(size), kHalfRoot,
                                config.norm.epsilon * static_cast<float>(x.width()), model);
  const ValueId projected = x.recorder->linear({.in = as_input(x).value, .projection = projection});
  inputs += Stream{x.recorder, record(x.program(), RmsNorm{projected, norm})};
  return inputs.value;
}

BlockOutput mix_layer_input(const Stream& x, ValueId inputs, int size, const Scope& layer, Activation activation) {
  const Projection gate = load_projection(layer / "per_layer_input_gate", size, x.width());
  const LastLinear last{load_projection(layer / "per_layer_projection", x.width(), size)};
  const Activate gated{x.recorder->linear({.in = as_input(x).value, .projection = gate}), activation,
                       record(x.program(), Slice{inputs, layer.index() * size, size})};
  return {record(x.program(), gated, input_type(*x.recorder, last)), last};
}

/// The sum of the dense MLP's result and the experts', each normed. The router has a norm of its own.
Stream with_experts(const BlockOutput& dense, const Stream& x, const Scope& layer, ExpertsConfig experts,
                    const NormConfig& norm) {
  Stream sum = rms_norm(dense, layer / "post_feedforward_layernorm_1", norm);
  const Scope router = layer / "router";
  const Norm router_norm = scaled_norm(router.vector("scale", {x.width()}, 1),
                                       1 / std::sqrt(static_cast<float>(x.width())), norm.epsilon, router);
  experts.routing.expert_scales = router.add(router.vector("per_expert_scale", {experts.count}, 1));
  const Route choice = route({x.value, x.width(), router_norm}, router / "proj", experts);
  const BlockInput in = rms_norm(x, layer / "pre_feedforward_layernorm_2", norm);
  const Stream routed{x.recorder, record(x.program(), gated_experts(in, choice, layer / "experts", experts))};
  sum += normed(routed, layer / "post_feedforward_layernorm_2", norm);
  return sum;
}

}  // namespace

int record_gemma4(const Config& file, const Scope& weights) {
  const Config settings = text_section(file).with_defaults(kGemma4Defaults);
  const DecoderConfig config = read_gemma4_config(settings);
  const NormConfig& norm = config.norm;
  SharingAttention attention(settings, config);
  const int input_size = settings.integer("hidden_size_per_layer_input", 0, kMaxConfigSize / config.layers, 0);
  std::optional<ExpertsConfig> experts;
  if (settings.flag("enable_moe_block")) {
    experts = read_experts(settings, "moe_intermediate_size", config.mlp.activation, "top_k_experts");
  }

  const Scope model = weights / "model";
  const TokenTables tables = load_token_tables(model / "embed_tokens", weights / "lm_head", config.tokens);
  Stream x = embed(weights.recorder(), tables, std::sqrt(static_cast<float>(config.tokens.width)));
  const ValueId inputs = input_size > 0 ? layer_inputs(x, model, settings, config, input_size) : ValueId::none;
  for (const Scope& layer : model.list("layers", config.layers)) {
    const Stream attended = rms_norm(attention(rms_norm(x, layer / "input_layernorm", norm), layer / "self_attn"),
                                     layer / "post_attention_layernorm", norm);
    MlpConfig widths = config.mlp;
    if (attention.shares(layer.index()) && settings.flag("use_double_wide_mlp")) widths.width *= 2;
    const BlockOutput dense =
        gated_mlp(add_and_rms_norm(x, attended, layer / "pre_feedforward_layernorm", norm), layer / "mlp", widths);
    const Stream fed = experts ? with_experts(dense, x, layer, *experts, norm) : result_of(*x.recorder, dense);
    x += normed(fed, layer / "post_feedforward_layernorm", norm);
    if (given(inputs)) {
      const BlockOutput mixed = mix_layer_input(x, inputs, input_size, layer, widths.activation);
      x += rms_norm(mixed, layer / "post_per_layer_input_norm", norm);
    }
    x.value = record(x.program(), Scale{x.value, layer.add(layer.vector("layer_scalar", {1}, 1))});
  }
  const auto soft_cap = static_cast<float>(settings.positive("final_logit_softcapping", 0));
  predict(weights.recorder(), rms_norm(output_rows(x), model / "norm", norm), tables, soft_cap);

  for (const Scope& holder : {weights, model}) {
    leave_out_tower("vision", {holder / "vision_tower", holder / "embed_vision"});
    leave_out_tower("audio", {holder / "audio_tower", holder / "embed_audio"});
  }
  return config.max_context;
}

}  // namespace lanefold
