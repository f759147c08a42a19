"""Writes a GGUF with a well-known shape and random weights. It is good for timing only."""

import argparse
import math
import os
import random
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Every row of every matrix is a random stretch of one list of blocks, which holds this many weights.
STOCK_WEIGHTS = 1 << 19


class Format(NamedTuple):
    type_number: int
    block_weights: int
    draw_block: Callable[[random.Random], bytes]
    finer: "Format | None" = None  # for the matrices that llama.cpp's medium mixes give more bits


def scales(generator: random.Random, *sizes: float) -> bytes:
    """As f16, all with one random sign, which keeps the weights' mean at zero."""
    sign = generator.choice((-1, 1))
    return b"".join(struct.pack("<e", sign * size) for size in sizes)


def ternary_codes(generator: random.Random) -> bytes:
    """The 2-bit fields of random bytes, with each 3 turned into a 1."""
    return bytes(byte & ~((byte & 0x55) << 1) for byte in generator.randbytes(64))


# The scales give each format a standard deviation near 0.02.
FORMATS = {
    "f16": Format(1, 1, lambda generator: struct.pack("<e", generator.gauss(0, 0.02))),
    "q8_0": Format(8, 32, lambda generator: scales(generator, 2**-12) + generator.randbytes(32)),
    "q4_0": Format(2, 32, lambda generator: scales(generator, 2**-8) + generator.randbytes(16)),
    "q4_k": Format(12, 256, lambda generator: scales(generator, 2**-14, 2**-11) + generator.randbytes(12 + 128)),
    "tq2_0": Format(35, 256, lambda generator: ternary_codes(generator) + scales(generator, 2**-5)),
}


Q6_K = Format(14, 256, lambda generator: generator.randbytes(128 + 64 + 16) + scales(generator, 2**-16))
FORMATS["q4_k_m"] = FORMATS["q4_k"]._replace(finer=Q6_K)
F32 = Format(0, 1, lambda generator: struct.pack("<f", generator.gauss(0, 0.02)))


class Tensor(NamedTuple):
    sizes: tuple[int, ...]  # in GGUF's order, with the inputs first
    fill: Format | float | None = None  # a format of its own, or one f32 throughout; None for the file's format


class Shape(NamedTuple):
    architecture: str
    layers: int
    hidden: int
    vocabulary: int
    tied: bool
    settings: dict[str, int]
    layer: dict[str, Tensor]

    def tensors(self, layers: int, finer: Format | None) -> dict[str, Tensor]:
        table = Tensor((self.hidden, self.vocabulary))
        ends = {"token_embd.weight": table, "output_norm.weight": Tensor((self.hidden,), 1.0)}
        stack = {f"blk.{index}.{name}": tensor for index in range(layers) for name, tensor in self.layer.items()}
        tensors = ends | ({} if self.tied else {"output.weight": table}) | stack
        eighth = layers // 8
        chosen = [i for i in range(layers) if not eighth <= i < 7 * layers // 8 or (i - eighth) % 3 == 2]
        names = [f"blk.{index}.{name}.weight" for index in chosen for name in ("attn_v", "ffn_down", "ffn_down_exps")]
        names.append("token_embd.weight" if self.tied else "output.weight")
        return tensors | {name: tensors[name]._replace(fill=finer) for name in names if name in tensors}


def decoder(
    hidden: int, heads: int, kv_heads: int, head_size: int, mlp: int
) -> tuple[dict[str, int], dict[str, Tensor]]:
    """Its settings, and all of a layer but the MLP's matrices."""
    settings = {"attention.head_count": heads, "attention.head_count_kv": kv_heads, "feed_forward_length": mlp}
    settings |= dict.fromkeys(["attention.key_length", "attention.value_length", "rope.dimension_count"], head_size)
    return settings, {
        "attn_norm.weight": Tensor((hidden,), 1.0),
        "attn_q.weight": Tensor((hidden, heads * head_size)),
        "attn_k.weight": Tensor((hidden, kv_heads * head_size)),
        "attn_v.weight": Tensor((hidden, kv_heads * head_size)),
        "attn_output.weight": Tensor((heads * head_size, hidden)),
        "ffn_norm.weight": Tensor((hidden,), 1.0),
    }


def llama_3(layers: int, hidden: int, mlp: int, tied: bool) -> Shape:
    settings, layer = decoder(hidden, 32, 8, hidden // 32, mlp)
    layer |= {"ffn_gate.weight": Tensor((hidden, mlp)), "ffn_up.weight": Tensor((hidden, mlp))}
    return Shape("llama", layers, hidden, 128256, tied, settings, layer | {"ffn_down.weight": Tensor((mlp, hidden))})


def qwen3_30b_a3b() -> Shape:
    hidden, head_size, mlp, experts = 2048, 128, 768, 128
    settings, layer = decoder(hidden, 32, 4, head_size, mlp)
    settings |= {"expert_count": experts, "expert_used_count": 8, "expert_feed_forward_length": mlp}
    layer |= {
        "attn_q_norm.weight": Tensor((head_size,), 1.0),
        "attn_k_norm.weight": Tensor((head_size,), 1.0),
        "ffn_gate_inp.weight": Tensor((hidden, experts), F32),
        "ffn_gate_exps.weight": Tensor((hidden, mlp, experts)),
        "ffn_up_exps.weight": Tensor((hidden, mlp, experts)),
        "ffn_down_exps.weight": Tensor((mlp, hidden, experts)),
    }
    return Shape("qwen3moe", 48, hidden, 151936, False, settings, layer)


def mamba2_2_7b() -> Shape:
    hidden, inner, heads, state, taps = 2560, 5120, 80, 128, 4
    channels = inner + 2 * state
    settings = {"feed_forward_length": 0, "attention.head_count": 0, "ssm.conv_kernel": taps, "ssm.group_count": 1}
    settings |= {"ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": heads}
    layer = {
        "attn_norm.weight": Tensor((hidden,), 1.0),
        "ssm_in.weight": Tensor((hidden, inner + channels + heads)),
        "ssm_conv1d.weight": Tensor((taps, channels), F32),
        "ssm_conv1d.bias": Tensor((channels,), F32),
        "ssm_dt.bias": Tensor((heads,), F32),
        "ssm_a": Tensor((1, heads), -1.0),  # a rate above zero would make the state grow without end
        "ssm_d": Tensor((1, heads), 1.0),
        "ssm_norm.weight": Tensor((inner, 1), 1.0),
        "ssm_out.weight": Tensor((inner, hidden)),
    }
    return Shape("mamba2", 64, hidden, 50288, True, settings, layer)


SHAPES = {
    "llama-3.2-1b": llama_3(16, 2048, 8192, tied=True),
    "llama-3.1-8b": llama_3(32, 4096, 14336, tied=False),
    "qwen3-30b-a3b": qwen3_30b_a3b(),
    "mamba2-2.7b": mamba2_2_7b(),
}
DEFAULT_SHAPE = SHAPES["llama-3.2-1b"]


def gguf_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value: str | float | list[str]) -> bytes:
    """The number of its type, and then the value."""
    match value:
        case str():
            return struct.pack("<I", 8) + gguf_string(value)
        case list():
            return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(gguf_string, value))
        case int():
            return struct.pack("<II", 4, value)
        case _:
            return struct.pack("<If", 6, value)


def gguf_header(shape: Shape, weights: Format, layers: int, words: bool) -> tuple[bytes, int]:
    """Also gives the size of the weights that follow it."""
    settings = {"vocab_size": shape.vocabulary, "context_length": 131072, "block_count": layers}
    settings |= {"embedding_length": shape.hidden} | shape.settings
    metadata: dict[str, str | float | list[str]] = {
        "general.architecture": shape.architecture,
        "tokenizer.ggml.model": "none",
        f"{shape.architecture}.attention.layer_norm_rms_epsilon": 1e-5,
        **{f"{shape.architecture}.{key}": value for key, value in settings.items()},
    }
    if words:
        tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        tokens += [f"▁w{number}" for number in range(len(tokens), shape.vocabulary)]
        metadata |= {"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": tokens}
    tensors = shape.tensors(layers, weights.finer)
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(metadata))
    header += b"".join(gguf_string(key) + gguf_value(value) for key, value in metadata.items())
    start = 0
    for name, (sizes, fill) in tensors.items():
        stored = F32 if isinstance(fill, float | int) else fill or weights
        header += gguf_string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, stored.type_number, start)
        start += math.prod(sizes) // stored.block_weights * len(stored.draw_block(random.Random(0)))
    return header.ljust(math.ceil(len(header) / 32) * 32, b"\0"), start


def write_gguf(
    path: Path, weights: Format, layers: int | None = None, shape: Shape = DEFAULT_SHAPE, words: bool = False
) -> None:
    """Every tensor's size is a multiple of GGUF's alignment of 32 bytes."""
    layers = layers or shape.layers
    generator = random.Random(0)
    stocks = {
        stored: b"".join(stored.draw_block(generator) for _ in range(STOCK_WEIGHTS // stored.block_weights))
        for stored in (weights, F32, weights.finer or weights)
    }
    with path.open("wb") as file:
        file.write(gguf_header(shape, weights, layers, words)[0])
        for sizes, fill in shape.tensors(layers, weights.finer).values():
            if isinstance(fill, float | int):
                file.write(struct.pack("<f", fill) * math.prod(sizes))
                continue
            stored = fill or weights
            stock, blocks = stocks[stored], STOCK_WEIGHTS // stored.block_weights
            block_bytes, row_blocks = len(stock) // blocks, sizes[0] // stored.block_weights
            for _ in range(math.prod(sizes[1:])):
                first = generator.randrange(blocks - row_blocks)
                file.write(stock[first * block_bytes : (first + row_blocks) * block_bytes])
        file.flush()
        os.fsync(file.fileno())  # or the kernel would write it out during the first timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("path", type=Path)
    parser.add_argument("--layers", type=int, help="instead of the real model's number")
    parser.add_argument("--words", action="store_true", help="add a made-up vocabulary, which llama-server needs")
    arguments = parser.parse_args()
    if arguments.layers is not None and arguments.layers < 1:
        parser.error(f"--layers is {arguments.layers}; give 1 or more")
    write_gguf(arguments.path, FORMATS[arguments.format], arguments.layers, SHAPES[arguments.shape], arguments.words)


if __name__ == "__main__":
    main()
