"""GGUF files written by the `gguf` package, from checkpoints that transformers wrote."""

import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from tiny_checkpoints import Tensors
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

I2_S = 36
# The package reads these types and cannot make them. Each has its f16 scales at these bytes, in these proportions.
SCALE_FIELDS: dict[str, dict[int, float]] = {
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "IQ4_NL": {0: 1},
    "IQ4_XS": {0: 1},
}


def random_blocks(name: str, weights: np.ndarray) -> np.ndarray:
    """Random bytes but for the scales, which give the spread that `weights` have."""
    columns, size = gguf.GGML_QUANT_SIZES[Type[name]]
    random = np.random.default_rng(weights.reshape(-1)[:4].view(np.uint32))
    blocks = random.integers(0, 256, (weights.size // columns, size), dtype=np.uint8)
    scales = random.uniform(0.5, 1, (len(blocks), 1)) * random.choice([-1, 1], (len(blocks), 1))
    for _ in range(2):
        for place, share in SCALE_FIELDS[name].items():
            blocks[:, place : place + 2] = (scales * share).astype(np.float16).view(np.uint8)
        scales *= weights.std() / gguf.dequantize(blocks, Type[name]).std()
    return blocks.reshape(len(weights), -1)


def pack_i2_s(weights: np.ndarray) -> np.ndarray:
    codes = (np.sign(weights) + 1).astype(np.uint8).reshape(-1, 4, 32)
    packed = codes[:, 0] << 6 | codes[:, 1] << 4 | codes[:, 2] << 2 | codes[:, 3]
    return np.frombuffer(packed.tobytes() + np.abs(weights).max().tobytes() + bytes(28), np.int8)


def add_matrix(writer: gguf.GGUFWriter, name: str, weights: np.ndarray, type_name: str) -> np.ndarray:
    """Gives the values that were stored. I2_S takes weights that are ternary already."""
    if type_name == "I2_S":
        writer.add_tensor(name, pack_i2_s(weights), raw_shape=weights.shape, raw_dtype=I2_S)
        return weights
    stored = random_blocks(type_name, weights) if type_name in SCALE_FIELDS else gguf.quantize(weights, Type[type_name])
    writer.add_tensor(name, stored, raw_dtype=Type[type_name])
    return gguf.dequantize(stored, Type[type_name])


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_rope(writer: gguf.GGUFWriter, config: Any, head_size: int) -> None:
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(head_size * rope.get("partial_rotary_factor", 1)))
    if local := config.rope_parameters.get("sliding_attention"):
        writer.add_rope_freq_base_swa(local["rope_theta"])
    if "original_max_position_embeddings" in rope:
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    match rope["rope_type"]:
        case "linear" | "yarn":
            writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
            writer.add_rope_scaling_factor(rope["factor"])
        case "llama3":
            plain = rope["rope_theta"] ** (-torch.arange(0, head_size, 2) / head_size)
            writer.add_tensor("rope_freqs.weight", (plain / ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")[0]).numpy())
        case "longrope":
            writer.add_rope_scaling_attn_factors(ROPE_INIT_FUNCTIONS["longrope"](config, "cpu")[1])
            for reach in ("long", "short"):
                writer.add_tensor(f"rope_factors_{reach}.weight", np.array(rope[f"{reach}_factor"], np.float32))


def add_settings(writer: gguf.GGUFWriter, config: Any, head_size: int) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    if config.model_type == "gemma3_text":
        writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in config.layer_types])
    add_rope(writer, config, head_size)


def write_gguf(path: Path, config: Any, tensors: Tensors, types: dict[str, str], split: int = 0) -> Tensors:
    """`types` maps GGUF's names of modules, and "" for the rest, to types. Gives the values that were stored."""
    architecture = {"gemma3_text": "gemma3", "mistral": "llama"}.get(config.model_type, config.model_type)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split)
    add_settings(writer, config, head_size)
    values = {}
    for name, tensor in tensors.items():
        sub_norm = re.sub(r"model\.layers\.(\d+)\.\w+\.(\w+_sub_norm)", r"blk.\1.\2", name)
        their_name = sub_norm if sub_norm != name else names.get_name(name, try_suffixes=(".weight", ".bias"))
        module = their_name.split(".")[-2]
        is_transposed = architecture == "gpt2" and ".h." in name and tensor.dim() == 2
        weights = (tensor.T if is_transposed else tensor).float().numpy()
        order = np.arange(len(weights))
        if architecture == "llama" and module in ("attn_q", "attn_k"):
            order = order.reshape(-1, 2, head_size // 2).swapaxes(1, 2).reshape(-1)
        if tensor.dim() == 1 or module == "position_embd":
            writer.add_tensor(their_name, weights[order] + (architecture == "gemma3"))
            values[name] = tensor.float()
            continue
        stored = add_matrix(writer, their_name, weights[order], types.get(module, types[""]))[np.argsort(order)]
        values[name] = torch.from_numpy(stored.T if is_transposed else stored).contiguous()
    finish(writer)
    return values
