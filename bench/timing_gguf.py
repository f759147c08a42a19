"""Writes a GGUF with the shape of Llama 3.2 1B, random weights and no vocabulary. It is good for timing only."""

import math
import os
import random
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

LAYERS, HIDDEN, INTERMEDIATE, HEADS, KV_HEADS, VOCABULARY = 16, 2048, 8192, 32, 8, 128256

# Every row of every matrix is a random stretch of one list of blocks, which holds this many weights.
STOCK_WEIGHTS = 1 << 19


class Format(NamedTuple):
    type_number: int
    block_weights: int
    draw_block: Callable[[random.Random], bytes]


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


def tensor_shapes(layers: int) -> dict[str, tuple[int, ...]]:
    """GGUF's names, with the inputs first. The embedding serves as the output layer too."""
    kv_width = HIDDEN // HEADS * KV_HEADS
    layer = {
        "attn_norm": (HIDDEN,),
        "attn_q": (HIDDEN, HIDDEN),
        "attn_k": (HIDDEN, kv_width),
        "attn_v": (HIDDEN, kv_width),
        "attn_output": (HIDDEN, HIDDEN),
        "ffn_norm": (HIDDEN,),
        "ffn_gate": (HIDDEN, INTERMEDIATE),
        "ffn_up": (HIDDEN, INTERMEDIATE),
        "ffn_down": (INTERMEDIATE, HIDDEN),
    }
    stack = {f"blk.{index}.{name}": shape for index in range(layers) for name, shape in layer.items()}
    return {"token_embd": (HIDDEN, VOCABULARY), "output_norm": (HIDDEN,)} | stack


def gguf_string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_value(value: str | float) -> bytes:
    """The number of its type, and then the value."""
    match value:
        case str():
            return struct.pack("<I", 8) + gguf_string(value)
        case int():
            return struct.pack("<II", 4, value)
        case _:
            return struct.pack("<If", 6, value)


def write_gguf(path: Path, weights: Format, layers: int) -> None:
    """Norms are f32 ones and every matrix has the format. Every size is a multiple of GGUF's alignment of 32 bytes."""
    metadata: dict[str, str | float] = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "none",
        "llama.vocab_size": VOCABULARY,
        "llama.context_length": 131072,
        "llama.block_count": layers,
        "llama.embedding_length": HIDDEN,
        "llama.feed_forward_length": INTERMEDIATE,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    generator = random.Random(0)
    blocks = [weights.draw_block(generator) for _ in range(STOCK_WEIGHTS // weights.block_weights)]
    stock, block_bytes = b"".join(blocks), len(blocks[0])

    shapes = tensor_shapes(layers)
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(shapes), len(metadata))
    header += b"".join(gguf_string(key) + gguf_value(value) for key, value in metadata.items())
    start = 0
    for name, shape in shapes.items():
        type_number = weights.type_number if len(shape) == 2 else 0
        header += gguf_string(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_number, start)
        start += math.prod(shape) // weights.block_weights * block_bytes if len(shape) == 2 else 4 * shape[0]

    with path.open("wb") as file:
        file.write(header.ljust(math.ceil(len(header) / 32) * 32, b"\0"))
        for shape in shapes.values():
            if len(shape) == 1:
                file.write(struct.pack("<f", 1) * shape[0])
                continue
            row_blocks = shape[0] // weights.block_weights
            for _ in range(shape[1]):
                first = generator.randrange(len(blocks) - row_blocks)
                file.write(stock[first * block_bytes : (first + row_blocks) * block_bytes])
        file.flush()
        os.fsync(file.fileno())  # or the kernel would write it out during the first timing
