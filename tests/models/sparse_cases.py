"""Tiny checkpoints of the families that have experts or recurrent layers.

Those whose config is not marked `v5` have the keys of the published checkpoints.
"""

import math
from typing import Any

import torch
from tiny_checkpoints import BF16, F16, F32, VOCABULARY, YARN, Case, Tensors, decoder, without


def enliven(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Makes each part of a model matter, where random numbers of the usual size would not."""
    if name.endswith(("dt_bias", "A_log")):  # memories from one token to hundreds
        return torch.linspace(-3, 0.5, len(tensor))
    if name.endswith("gate_up_proj_bias"):  # so that gpt-oss's clamps are reached
        return 40 * tensor
    if name.endswith("e_score_correction_bias"):  # which would otherwise make the choice by itself
        return 0.3 * tensor
    return tensor


def enliven_gemma(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Its scores have no scale but the norms' weights."""
    return tensor / 4 if name.endswith("q_norm.weight") else tensor


def case(config: dict[str, Any], dtype: torch.dtype, **options: Any) -> Case:
    return Case(config, dtype, tune=enliven_gemma if config["model_type"].startswith("gemma") else enliven, **options)


def mixtral(**changes: Any) -> dict[str, Any]:
    return decoder("mixtral", intermediate_size=40, num_local_experts=5, num_experts_per_tok=2) | changes


def qwen3_moe(**changes: Any) -> dict[str, Any]:
    own = {"moe_intermediate_size": 40, "num_experts": 7, "num_experts_per_tok": 3, "norm_topk_prob": True}
    return decoder("qwen3_moe", head_dim=16, **own) | changes


def gpt_oss(**changes: Any) -> dict[str, Any]:
    own = {"intermediate_size": 40, "num_local_experts": 5, "num_experts_per_tok": 2, "sliding_window": 21}
    rope = without(YARN, "type") | {"rope_type": "yarn", "truncate": False}
    return decoder("gpt_oss", head_dim=16, rope_scaling=rope, swiglu_limit=7.0, **own) | changes


def glm4_moe(**changes: Any) -> dict[str, Any]:
    own = {"moe_intermediate_size": 24, "n_routed_experts": 6, "num_experts_per_tok": 2, "n_shared_experts": 1}
    own |= {"first_k_dense_replace": 1, "n_group": 1, "topk_group": 1, "norm_topk_prob": True, "use_qk_norm": False}
    more = {"routed_scaling_factor": 2.5, "partial_rotary_factor": 0.5, "attention_bias": True, "rope_scaling": None}
    return decoder("glm4_moe", head_dim=32, tie_word_embeddings=False, **own, **more) | changes


def gemma4(**changes: Any) -> dict[str, Any]:
    ropes = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 90.0},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 700.0},
    }
    layers = changes.get("num_hidden_layers", 2)
    own = {"head_dim": 16, "global_head_dim": 32, "sliding_window": 21, "rope_parameters": ropes, "pad_token_id": 0}
    own |= {"layer_types": ["sliding_attention", "full_attention"] * (layers // 2), "num_kv_shared_layers": 0}
    own |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": VOCABULARY, "final_logit_softcapping": 3.0}
    return without(decoder("gemma4_text", num_attention_heads=4, num_key_value_heads=2), "rope_theta") | own | changes


def mamba2(**changes: Any) -> dict[str, Any]:
    sizes = {"vocab_size": VOCABULARY, "hidden_size": 72, "num_hidden_layers": 2, "expand": 2, "chunk_size": 16}
    own = {"num_heads": 6, "head_dim": 24, "state_size": 20, "n_groups": 1, "conv_kernel": 4, "time_step_rank": 4}
    more = {"use_bias": False, "use_conv_bias": True, "tie_word_embeddings": True, "layer_norm_epsilon": 0.01}
    return {"model_type": "mamba2", "time_step_limit": [0.0, math.inf]} | sizes | own | more | changes


def granite(**changes: Any) -> dict[str, Any]:
    own = {"intermediate_size": 24, "shared_intermediate_size": 40, "num_local_experts": 5, "num_experts_per_tok": 2}
    own |= {"mamba_n_heads": 6, "mamba_d_head": 24, "mamba_d_state": 16, "mamba_n_groups": 1, "mamba_d_conv": 4}
    own |= {"mamba_expand": 2, "mamba_chunk_size": 16, "mamba_conv_bias": True, "mamba_proj_bias": False}
    scales = {"embedding_multiplier": 3.0, "residual_multiplier": 0.3, "logits_scaling": 2.5}
    more = {"layer_types": ["mamba", "attention"], "position_embedding_type": "nope", "tie_word_embeddings": True}
    return (
        decoder("granitemoehybrid", attention_multiplier=0.3, attention_bias=False, **own, **scales, **more) | changes
    )


def granite_3() -> dict[str, Any]:
    own = {key: value for key, value in granite().items() if not key.startswith("mamba_")}
    return without(own, "layer_types", "position_embedding_type", "shared_intermediate_size") | {
        "model_type": "granitemoe"
    }


def nemotron(pattern: str, **changes: Any) -> dict[str, Any]:
    own = {"mamba_num_heads": 6, "mamba_head_dim": 16, "ssm_state_size": 24, "n_groups": 3, "conv_kernel": 4}
    own |= {"chunk_size": 16, "head_dim": 32, "num_hidden_layers": len(pattern), "use_conv_bias": True}
    own |= dict.fromkeys(["attention_bias", "mamba_proj_bias", "mlp_bias", "use_bias"], False)
    if "E" in pattern:
        own |= {"n_routed_experts": 6, "num_experts_per_tok": 2, "n_shared_experts": 1, "n_group": 1, "topk_group": 1}
        own |= {"moe_intermediate_size": 40, "moe_shared_expert_intermediate_size": 56, "norm_topk_prob": True}
        own |= {"routed_scaling_factor": 2}
    # transformers keeps a prompt's steps above time_step_min. It does not when it decodes, and lanefold never does.
    more = {"hybrid_override_pattern": pattern, "layer_norm_epsilon": 0.01, "time_step_min": 1e-9}
    return without(decoder("nemotron_h", **own, **more), "rms_norm_eps", "rope_theta") | changes


def qwen3_5(model_type: str, **changes: Any) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": 700.0, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]}
    own = {"linear_num_key_heads": 2, "linear_key_head_dim": 24, "linear_num_value_heads": 6}
    own |= {"linear_value_head_dim": 16, "linear_conv_kernel_dim": 4, "full_attention_interval": 2, "head_dim": 32}
    config = without(decoder(model_type, rope_parameters=rope, **own), "rope_theta")
    if "moe" in model_type:
        config = without(config, "intermediate_size") | {"num_experts": 5, "num_experts_per_tok": 2}
        config |= {"moe_intermediate_size": 24, "shared_expert_intermediate_size": 40}
    return config | changes


def with_tower(text: dict[str, Any], **changes: Any) -> dict[str, Any]:
    vision = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2}
    if text["model_type"] == "gemma4_text":
        vision |= {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
        vision |= {"position_embedding_size": 4}
    else:
        vision |= {"depth": 1, "num_heads": 1, "out_hidden_size": text["hidden_size"], "num_position_embeddings": 4}
    model_type = text["model_type"].removesuffix("_text")
    return {"model_type": model_type, "text_config": text, "vision_config": vision} | changes


def also_holding(*names: str) -> Any:
    def edit(tensors: Tensors) -> Tensors:
        return tensors | {name: torch.ones(8, 8) for name in names}

    return edit


SHARING = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "use_double_wide_mlp": True}
GEMMA_EXPERTS = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 24}
GEMMA_EXPERTS |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GROUPS = {"n_routed_experts": 12, "n_group": 3, "topk_group": 2, "num_experts_per_tok": 3}
NO_EXPERTS = {"num_local_experts": 0, "num_experts_per_tok": 0}

CASES = {
    "mixtral": case(mixtral(sliding_window=37), F16),
    "mixtral-stacked": case(mixtral(num_hidden_layers=1), BF16, v5=True, stacked=True),
    "qwen3-moe": case(qwen3_moe(), F16),
    "qwen3-moe-some-dense": case(
        qwen3_moe(num_hidden_layers=4, decoder_sparse_step=2, mlp_only_layers=[3], norm_topk_prob=False),
        F32,
        v5=True,
        stacked=True,
    ),
    "gpt-oss": case(gpt_oss(), F16),
    "glm4-moe": case(glm4_moe(), F16, edit=also_holding("model.layers.2.eh_proj.weight")),
    "glm4-moe-groups": case(
        glm4_moe(use_qk_norm=True, n_shared_experts=2, norm_topk_prob=False, **GROUPS), F16, v5=True, stacked=True
    ),
    "gemma4-sharing": case(
        with_tower(gemma4(hidden_size_per_layer_input=24, **SHARING)),
        BF16,
        edit=also_holding("model.language_model.layers.3.self_attn.k_proj.weight"),
    ),
    "gemma4-experts": case(gemma4(**GEMMA_EXPERTS), BF16, v5=True),
    "mamba2": case(mamba2(), F16),
    "mamba2-options": case(
        mamba2(n_groups=2, conv_kernel=3, use_bias=True, use_conv_bias=False, tie_word_embeddings=False)
        | {"time_step_limit": [0.05, 0.5]},
        BF16,
        v5=True,
    ),
    "granite": case(granite(), F16),
    "granite-3": case(granite_3(), BF16),
    "granite-stacked": case(granite(mamba_d_head="auto"), F16, v5=True, stacked=True),
    "granite-dense-rope": case(granite(position_embedding_type="rope", mamba_d_head="auto", **NO_EXPERTS), BF16),
    "nemotron": case(nemotron("M-*E"), F16, edit=also_holding("mtp.layers.0.eh_proj.weight")),
    "nemotron-latent": case(nemotron("ME", moe_latent_size=32, mlp_bias=True, **GROUPS), F16, v5=True, stacked=True),
    "qwen3.5": case(
        with_tower(qwen3_5("qwen3_5_text", attention_bias=True, tie_word_embeddings=True), tie_word_embeddings=True),
        BF16,
        edit=also_holding("mtp.fc.weight"),
    ),
    "qwen3.5-moe": case(with_tower(qwen3_5("qwen3_5_moe_text")), F16, stacked=True),
    "qwen3.5-moe-text": case(qwen3_5("qwen3_5_moe_text"), F16, v5=True),
}

# For quantising, so each matrix's rows are whole groups of 32.
EVEN = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
EVEN_MLPS = EVEN | {"intermediate_size": 96, "moe_intermediate_size": 32}
EVEN_GRANITE = EVEN | {"intermediate_size": 96, "shared_intermediate_size": 96, "mamba_n_heads": 4, "mamba_d_head": 32}
EVEN_GEMMA = EVEN | {"intermediate_size": 96}
EVEN_DELTA = EVEN | {"linear_value_head_dim": 32}  # llama.cpp's converter moves whole heads within a row

CONVERTED = {
    "mixtral": mixtral(intermediate_size=96, **EVEN),
    "qwen3-moe": qwen3_moe(tie_word_embeddings=False, decoder_sparse_step=1, mlp_only_layers=[], **EVEN_MLPS),
    "gpt-oss": gpt_oss(intermediate_size=96, **EVEN),
    "glm4-moe": glm4_moe(use_qk_norm=True, num_nextn_predict_layers=0, **EVEN_MLPS),
    "gemma4-sharing": with_tower(
        gemma4(hidden_size_per_layer_input=32, **SHARING, **EVEN_GEMMA), vocab_size=VOCABULARY
    ),
    "gemma4-experts": gemma4(**GEMMA_EXPERTS | EVEN_MLPS),
    "mamba2": mamba2(hidden_size=64, intermediate_size=128, num_heads=4, head_dim=32),
    "granite": granite(**EVEN_GRANITE),
    "granite-dense": granite(**EVEN_GRANITE, **NO_EXPERTS),
    "granite-attention": granite(**EVEN_GRANITE, **NO_EXPERTS)
    | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
    "nemotron": nemotron("M-*", intermediate_size=96, mamba_head_dim=32, **EVEN),
    "nemotron-latent": nemotron("ME*", moe_latent_size=32, mamba_head_dim=32, **EVEN_MLPS)
    | {"moe_shared_expert_intermediate_size": 96},
    "qwen3.5": with_tower(qwen3_5("qwen3_5_text", intermediate_size=96, **EVEN_DELTA)),
    "qwen3.5-moe": with_tower(
        qwen3_5("qwen3_5_moe_text", moe_intermediate_size=32, shared_expert_intermediate_size=96, **EVEN_DELTA)
    ),
}
