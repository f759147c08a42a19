#!/usr/bin/env python3
"""Compares a real model's perplexity in quantised files with llama.cpp's and mlx-lm's, on the same files and tokens.

Their own tools make the files. It fails if a figure differs by more than 1%. See docs/benchmarks.md.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parent.parent
WINDOW = 128
ALLOWED = 0.01

Windows = list[list[int]]


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def perplexity(windows: Windows, logits: list[np.ndarray]) -> float:
    """Over the second half of each window, as llama-perplexity scores."""
    losses: list[float] = []
    for tokens, rows in zip(windows, logits, strict=True):
        scored = rows[WINDOW // 2 : -1].astype(np.float64)
        scored -= scored.max(1, keepdims=True)
        losses.extend(np.log(np.exp(scored).sum(1)) - scored[np.arange(len(scored)), tokens[WINDOW // 2 + 1 :]])
    return math.exp(sum(losses) / len(losses))


def our_windows(arguments: argparse.Namespace, model: Path) -> Windows:
    printed = run(arguments.bin / "lanefold", "tokenize", model, "-f", arguments.text, "--json")
    tokens = json.loads(printed.splitlines()[0])["tokens"]
    return [tokens[i * WINDOW : (i + 1) * WINDOW] for i in range(min(arguments.windows, len(tokens) // WINDOW))]


def our_perplexity(arguments: argparse.Namespace, model: Path, windows: Windows, scratch: Path) -> float:
    outs = [scratch / f"logits{i}" for i in range(len(windows))]
    jobs = [(model, ",".join(map(str, tokens)), WINDOW, out) for tokens, out in zip(windows, outs, strict=True)]
    run(arguments.bin / "logits_driver", arguments.device, *(word for job in jobs for word in job))
    return perplexity(windows, [np.memmap(out, np.float32, "r").reshape(WINDOW, -1) for out in outs])


def compare_gguf(arguments: argparse.Namespace, source: str, kind: str, files: Path) -> tuple[float, float]:
    whole, model = files / "f16.gguf", files / f"{kind}.gguf"
    if not whole.exists():
        run(sys.executable, arguments.llama_cpp / "convert_hf_to_gguf.py", source, "--outtype=f16", "--outfile", whole)
    if not model.exists():
        run(arguments.llama_bin / "llama-quantize", whole, model, kind)
    windows = our_windows(arguments, model)
    settings = ["-c", WINDOW, "-b", WINDOW, "--chunks", len(windows), "--no-escape", "--no-warmup", "-t", 1]
    printed = run(arguments.llama_bin / "llama-perplexity", "-m", model, "-f", arguments.text, *settings)
    return our_perplexity(arguments, model, windows, files), float(re.findall(r"PPL = ([\d.]+)", printed)[-1])


def compare_mlx(arguments: argparse.Namespace, source: str, files: Path) -> tuple[float, float]:
    import mlx.core as mx  # after NumPy, or MLX would load an older C++ library than torch needs
    import mlx_lm

    model = files / "mlx4"
    if not model.exists():
        mlx_lm.convert(source, str(model), quantize=True)
    windows = our_windows(arguments, model)[: arguments.mlx_windows]
    theirs = mlx_lm.load(str(model))[0]
    theirs.set_dtype(mx.float32)  # on a CPU, MLX sums 16-bit products in 16 bits
    logits = [np.array(theirs(mx.array([tokens]))[0]) for tokens in windows]
    return our_perplexity(arguments, model, windows, files), perplexity(windows, logits)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["Q8_0", "Q4_K_M", "MLX4"])
    parser.add_argument("--llama-cpp", type=Path, help="llama.cpp's source, for its converter")
    parser.add_argument("--llama-bin", type=Path, help="the folder of llama-quantize and llama-perplexity")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="one that adds no BOS")
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE", help="one that names no special token")
    parser.add_argument("--windows", type=int, default=16)
    parser.add_argument("--mlx-windows", type=int, default=4, help="fewer, since MLX is slow on a CPU")
    parser.add_argument("--files", type=Path, help="a folder in which to keep the files between runs")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if set(arguments.formats) != {"MLX4"} and not (arguments.llama_cpp and arguments.llama_bin):
        parser.error("GGUF formats need --llama-cpp and --llama-bin")

    source = snapshot_download(
        arguments.model, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="*/*"
    )
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        files = arguments.files or Path(scratch)
        files.mkdir(exist_ok=True)
        for kind in arguments.formats:
            ours, theirs = (
                compare_mlx(arguments, source, files)
                if kind == "MLX4"
                else compare_gguf(arguments, source, kind, files)
            )
            print(f"{kind:8} lanefold {ours:.3f}  its own runtime {theirs:.3f}  {ours / theirs - 1:+.2%}", flush=True)
            worst = max(worst, abs(ours / theirs - 1))
    return 0 if worst <= ALLOWED else 1


if __name__ == "__main__":
    sys.exit(main())
