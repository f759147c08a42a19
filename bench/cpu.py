#!/usr/bin/env python3
"""Times lanefold and llama.cpp in turn on the shape of Llama 3.2 1B, and prints a Markdown table of medians.

Build llama-bench with GGML_NATIVE=ON: a generic build is several times slower. It reads an f16 GGUF of random weights
that this script writes to a temporary folder (2.5 GB), and lanefold makes weights of the same shape itself.
"""

import argparse
import json
import math
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

SHAPE = "llama-3.2-1b"
LAYERS, HIDDEN, INTERMEDIATE, HEADS, KV_HEADS, VOCABULARY = 16, 2048, 8192, 32, 8, 128256
PROMPT_TOKENS, NEW_TOKENS = 512, 32

# Each of lanefold's rows: the weights' format, and what LANEFOLD_DISABLE holds.
VARIANTS = {"f16": ("f16", ""), "bf16": ("bf16", ""), "f16-avx2": ("f16", "avx512")}


class Speed(NamedTuple):
    """Tokens per second."""

    prefill: float
    decode: float


def tensor_shapes() -> dict[str, tuple[int, ...]]:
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
    layers = {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    return {"token_embd": (HIDDEN, VOCABULARY), "output_norm": (HIDDEN,)} | layers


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


def write_gguf(path: Path) -> None:
    """Norms are f32 ones and matrices random f16. Every size is a multiple of GGUF's alignment of 32 bytes."""
    metadata: dict[str, str | float] = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "none",
        "llama.vocab_size": VOCABULARY,
        "llama.context_length": 131072,
        "llama.block_count": LAYERS,
        "llama.embedding_length": HIDDEN,
        "llama.feed_forward_length": INTERMEDIATE,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    shapes = tensor_shapes()
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(shapes), len(metadata))
    header += b"".join(gguf_string(key) + gguf_value(value) for key, value in metadata.items())
    start = 0
    for name, shape in shapes.items():
        type_number, number_bytes = (1, 2) if len(shape) == 2 else (0, 4)
        header += gguf_string(f"{name}.weight")
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_number, start)
        start += math.prod(shape) * number_bytes

    generator = random.Random(0)
    numbers = b"".join(struct.pack("<e", generator.gauss(0, 0.02)) for _ in range(1 << 18))
    with path.open("wb") as file:
        file.write(header.ljust(math.ceil(len(header) / 32) * 32, b"\0"))
        for shape in shapes.values():
            if len(shape) == 1:
                file.write(struct.pack("<f", 1) * shape[0])
                continue
            for _ in range(shape[1]):  # each row is a random stretch of the same numbers
                first = 2 * generator.randrange(len(numbers) // 2 - shape[0])
                file.write(numbers[first : first + 2 * shape[0]])
        file.flush()
        os.fsync(file.fileno())  # or the kernel would write it out during the first timing


def timed(command: list[str | Path], threads: int, disabled: str = "") -> Any:
    """Runs either program, which share these flags, and gives the JSON that it prints."""
    flags = ["-p", str(PROMPT_TOKENS), "-n", str(NEW_TOKENS), "-t", str(threads), "-r", "1"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    environment["LANEFOLD_DISABLE"] = disabled
    result = subprocess.run([*command, *flags], env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return json.loads(result.stdout)


def time_llama_cpp(program: Path, model: Path, threads: int) -> Speed:
    prefill, decode = timed([program, "-m", model, "-ngl", "0", "-o", "json"], threads)
    return Speed(prefill["avg_ts"], decode["avg_ts"])


def time_lanefold(program: Path, weights: str, disabled: str, threads: int) -> Speed:
    command: list[str | Path] = [program, "bench", "--shape", SHAPE, "--format", weights, "--device", "cpu", "--json"]
    result = timed(command, threads, disabled)
    return Speed(result["prefill_tok_s"], result["decode_tok_s"])


def alternate(runs: dict[str, Callable[[], Speed]], rounds: int) -> dict[str, Speed]:
    """Takes turns, so that a machine whose speed drifts treats all alike."""
    speeds: dict[str, list[Speed]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            speeds[name].append(speed := run())
            print(f"{name}: prefill {speed.prefill:.1f}, decode {speed.decode:.2f}", file=sys.stderr)
    return {name: Speed(*map(statistics.median, zip(*each, strict=True))) for name, each in speeds.items()}


def print_table(medians: dict[str, Speed]) -> None:
    """Ratios are to the first row."""
    peer = next(iter(medians.values()))
    print(f"| Program | Prefill {PROMPT_TOKENS}, tok/s | Ratio | Decode {NEW_TOKENS}, tok/s | Ratio |")
    print("|---|---|---|---|---|")
    for name, (prefill, decode) in medians.items():
        print(f"| {name} | {prefill:.1f} | {prefill / peer.prefill:.2f} | {decode:.2f} | {decode / peer.decode:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="the path of llama.cpp's llama-bench")
    parser.add_argument("--lanefold", type=Path, default=Path(__file__).parents[1] / "build/bin/lanefold")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS), help="lanefold's rows")
    arguments = parser.parse_args()
    peer, lanefold = arguments.llama_bench.absolute(), arguments.lanefold.absolute()
    for program in (peer, lanefold):
        if not program.is_file():
            parser.error(f"there is no program at {program}; build it first")
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; give 1 or more")

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / f"{SHAPE}-f16.gguf"
        write_gguf(model)
        runs: dict[str, Callable[[], Speed]] = {"llama.cpp f16": partial(time_llama_cpp, peer, model, arguments.threads)}
        for name in arguments.variants:
            runs[f"lanefold {name}"] = partial(time_lanefold, lanefold, *VARIANTS[name], arguments.threads)
        print_table(alternate(runs, arguments.rounds))


if __name__ == "__main__":
    main()
