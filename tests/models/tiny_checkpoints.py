"""Tiny seeded checkpoints of every family, written by transformers, and its logits for them.

Sizes are awkward on purpose, short of the GPU's need for head sizes and matrix inputs that are multiples of 8.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

VOCABULARY = 131
TOKENS = torch.randint(VOCABULARY, (300,), generator=torch.Generator().manual_seed(0)).tolist()

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    config: dict[str, Any]  # as transformers 4 writes it
    dtype: torch.dtype
    v5: bool = False  # keep the config that transformers 5 writes from it
    sharded: bool = False
    edit: Callable[[Tensors], Tensors] | None = None  # of the saved tensors
    stacked: bool = False  # save under transformers 5's own names, with a layer's experts in one tensor
    tune: Callable[[str, torch.Tensor], torch.Tensor] = lambda _, tensor: tensor  # of each random weight, by name

    @property
    def operand_type(self) -> torch.dtype:
        return BF16 if self.dtype == BF16 or self.config["model_type"].startswith("gemma") else F16


def decoder(model_type: str, **changes: Any) -> dict[str, Any]:
    return {
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": 72,
        "intermediate_size": 104,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "max_position_embeddings": 512,
        "rms_norm_eps": 0.01,  # large enough to matter
        "rope_theta": 700.0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": None,
    } | changes


def without(config: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}


def gpt2(**changes: Any) -> dict[str, Any]:
    sizes = {"vocab_size": VOCABULARY, "n_embd": 72, "n_head": 3, "n_layer": 2, "n_positions": len(TOKENS)}
    return {"model_type": "gpt2", "bos_token_id": 1, "eos_token_id": 2} | sizes | changes


def gemma(**changes: Any) -> dict[str, Any]:
    own = {"head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 37, "sliding_window_pattern": 2}
    return decoder("gemma3_text", num_hidden_layers=3, rope_local_base_freq=90.0, rope_scaling=LINEAR, **own) | changes


def multimodal(text: dict[str, Any]) -> dict[str, Any]:
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    vision |= {"image_size": 4, "patch_size": 2}
    return {"model_type": "gemma3", "text_config": text, "vision_config": vision, "mm_tokens_per_image": 4}


def longrope(pairs: int) -> dict[str, Any]:
    short = [1 + i / 4 for i in range(pairs)]
    return {"type": "longrope", "short_factor": short, "long_factor": [3 * factor for factor in short]}


def as_openai_saved(tensors: Tensors) -> Tensors:
    """No prefix, and the causal mask beside the weights."""
    masks = {f"h.{i}.attn.bias": torch.ones(1, 1, 4, 4).tril() for i in range(2)}
    return {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()} | masks


def with_rope_buffers(tensors: Tensors) -> Tensors:
    return tensors | {f"model.layers.{i}.self_attn.rotary_emb.inv_freq": torch.ones(12) for i in range(2)}


def with_own_head(tensors: Tensors) -> Tensors:
    return tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"].flip(0)}


def with_head_only(tensors: Tensors) -> Tensors:
    return {name.replace("model.embed_tokens", "lm_head"): tensor for name, tensor in tensors.items()}


def with_gemma_names(text: str, others: str) -> Callable[[Tensors], Tensors]:
    """Puts the text model under one prefix and the other parts under another, however transformers saved them."""

    def rename(name: str) -> str:
        name = name.removeprefix("model.")
        if name.startswith("language_model."):
            return text + name.removeprefix("language_model.").removeprefix("model.")
        return others + name

    return lambda tensors: {rename(name): tensor for name, tensor in tensors.items()}


LINEAR = {"rope_type": "linear", "factor": 8.0}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
TUNED_YARN = YARN | {"beta_fast": 8.0, "beta_slow": 2.0, "mscale": 2.0, "mscale_all_dim": 0.5, "truncate": False}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 150, "max_window_layers": 1}
# Gemma 3 4B's own text_config has no more than this, but for the vocabulary.
SPARSE_GEMMA = {"model_type": "gemma3_text", "vocab_size": VOCABULARY, "hidden_size": 24, "intermediate_size": 40}
SPARSE_GEMMA |= {"num_hidden_layers": 6, "sliding_window": 19, "rope_scaling": LINEAR}

CASES = {
    "gpt2": Case(gpt2(), F32, edit=as_openai_saved),
    "gpt2-options": Case(
        gpt2(n_inner=88, activation_function="gelu", scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False),
        F16,
        v5=True,
    ),
    "llama2": Case(
        without(decoder("llama"), "num_key_value_heads", "rope_theta", "max_position_embeddings"),
        F16,
        edit=with_rope_buffers,
    ),
    "llama3": Case(decoder("llama", rope_scaling=LLAMA3, head_dim=64, tie_word_embeddings=True), BF16),
    "llama3-v5-sharded": Case(decoder("llama", rope_scaling=LLAMA3), F32, v5=True, sharded=True),
    "llama-linear-biases": Case(
        decoder("llama", rope_scaling={"type": "linear", "factor": 2.0}, attention_bias=True, mlp_bias=True), F16
    ),
    "llama-dynamic-head-only": Case(
        decoder("llama", rope_scaling={"type": "dynamic", "factor": 2.0}, hidden_act="relu2", tie_word_embeddings=True),
        F32,
        edit=with_head_only,
    ),
    "llama-yarn": Case(decoder("llama", rope_scaling=TUNED_YARN), F16, v5=True),
    "mistral-window": Case(decoder("mistral", sliding_window=37, num_attention_heads=6, head_dim=16), F16),
    "mistral": Case(decoder("mistral", sliding_window=None, head_dim=128), BF16, v5=True),
    "qwen2-yarn": Case(decoder("qwen2", rope_scaling=YARN, use_sliding_window=False, sliding_window=5), BF16),
    "qwen2-window": Case(decoder("qwen2", **QWEN_WINDOW), F16),
    "qwen3": Case(decoder("qwen3", tie_word_embeddings=True), BF16, edit=with_own_head),
    "qwen3-window": Case(
        decoder("qwen3", head_dim=40, num_attention_heads=4, num_key_value_heads=2, attention_bias=True, **QWEN_WINDOW),
        F16,
        v5=True,
    ),
    "phi3-window": Case(decoder("phi3", sliding_window=129, num_key_value_heads=3), BF16),
    "phi3-long-factors": Case(decoder("phi3", rope_scaling=longrope(12), original_max_position_embeddings=299), F16),
    "phi3-short-factors-partial": Case(
        decoder("phi3", rope_scaling=longrope(9), original_max_position_embeddings=300, partial_rotary_factor=0.75),
        F32,
        v5=True,
    ),
    "bitnet-plain": Case(decoder("bitnet"), F16),
    "gemma3-text": Case(gemma(final_logit_softcapping=2.0), BF16),
    "gemma3-text-v5": Case(gemma(), F32, v5=True),
    "gemma3-released": Case(multimodal(SPARSE_GEMMA), BF16, edit=with_gemma_names("language_model.model.", "")),
    "gemma3-renamed": Case(
        multimodal(gemma()), BF16, v5=True, edit=with_gemma_names("model.language_model.", "model.")
    ),
}


def model_class(case: Case) -> Any:
    is_multimodal = "text_config" in case.config
    return transformers.AutoModelForImageTextToText if is_multimodal else transformers.AutoModelForCausalLM


def edit_tensors(folder: Path, edit: Callable[[Tensors], Tensors]) -> None:
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in edit(load_file(path)).items()}
    save_file(tensors, path, metadata={"format": "pt"})


def write_checkpoint(case: Case, folder: Path) -> None:
    folder.mkdir()
    config = case.config | {"torch_dtype": str(case.dtype).removeprefix("torch.")}
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)  # for the vectors that do not start neutral
    model = model_class(case).from_config(transformers.AutoConfig.from_pretrained(folder), dtype=F32)
    generator = torch.Generator().manual_seed(zlib.crc32(folder.name.encode()))
    with torch.no_grad():
        buffers = [entry for entry in model.named_buffers() if entry[0].endswith(("correction_bias", "layer_scalar"))]
        for name, parameter in [*model.named_parameters(), *buffers]:
            noise = torch.randn(parameter.shape, generator=generator)
            # A vector starts at its neutral value, 0 or 1, and stays near it.
            drawn = parameter + 0.3 * noise if parameter.dim() <= 1 else noise / parameter.shape[-1] ** 0.5
            parameter.copy_(case.tune(name, drawn))
    shard_size = "60KB" if case.sharded else "1GB"
    model.to(case.dtype).save_pretrained(folder, max_shard_size=shard_size, save_original_format=not case.stacked)
    assert (folder / "model.safetensors.index.json").exists() == case.sharded
    if not case.v5:
        (folder / "config.json").write_text(json.dumps(config | {"architectures": [type(model).__name__]}))
    if case.edit:
        edit_tensors(folder, case.edit)


def load_forward(
    case: Case, folder: Path, dtype: torch.dtype, prepare: Callable[[Any], None] | None = None
) -> Callable[[list[int]], torch.Tensor]:
    """From tokens to logits."""
    model, report = model_class(case).from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    if prepare:
        prepare(model)

    def forward(tokens: list[int]) -> torch.Tensor:
        with torch.no_grad():
            return model(torch.tensor([tokens]), use_cache=False).logits[0].float()

    return forward


def logits_of(
    case: Case,
    folder: Path,
    dtype: torch.dtype,
    tokens: list[int] = TOKENS,
    prepare: Callable[[Any], None] | None = None,
) -> torch.Tensor:
    return load_forward(case, folder, dtype, prepare)(tokens)
