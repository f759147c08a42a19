#!/usr/bin/env python3
"""Time lanefold on a GPU, and print the table of docs/benchmarks.md and draw its plot."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from plot import Comparison, draw
from timing_gguf import FORMATS, SHAPES, write_gguf


def at_depth(depth: int) -> tuple[str, str]:
    return f"decode 128 at depth {depth:,}", f"-p 0 -n 128 --depth {depth}"


def in_streams(streams: int) -> tuple[str, str]:
    return f"decode 128, {streams} streams at depth 512", f"-p 0 -n 128 --depth 512 --batch {streams}"


DECODE = ("decode 128", "-p 0 -n 128")
DEEP = at_depth(8192)
STREAMS = in_streams(32)
SHORT = ("prefill 128", "-p 128 -n 0")
LONG = ("prefill 2,048", "-p 2048 -n 0")
PORTABLE = ("prefill 2,048, portable kernels only", "-p 2048 -n 0")
MIX = "q4_k_m"  # of two formats, which takes a file
HOPPER = "linear_hopper_256,linear_hopper_128,quantized_hopper,quantized_hopper_64,quantized_hopper_32,"
HOPPER += "paged_attention_hopper"


# llama.cpp's speed and the card's limit on an H100 80GB HBM3, from a separate run that docs/benchmarks.md describes.
H100 = {
    (DECODE, "llama-3.1-8b", "bf16"): (168, 210),
    (LONG, "llama-3.1-8b", "bf16"): (21_300, 48_000),
    (DECODE, "llama-3.1-8b", "q4_0"): (327, 720),
    (DEEP, "llama-3.1-8b", "q4_0"): (275, 575),
    (STREAMS, "llama-3.1-8b", "q4_0"): (3_090, 15_000),
    (SHORT, "llama-3.1-8b", "q4_0"): (7_580, 48_000),
    (LONG, "llama-3.1-8b", "q4_0"): (11_800, 48_000),
    (DECODE, "llama-3.1-8b", "q4_k"): (282, 720),
    (DECODE, "llama-3.2-1b", "bf16"): (693, 1_240),
    (DECODE, "llama-3.2-1b", "q4_0"): (1_017, 3_700),
    (DECODE, "qwen3-30b-a3b", "q4_k"): (297, 1_740),
    (LONG, "qwen3-30b-a3b", "q4_k"): (11_500, 110_000),
    (DECODE, "mamba2-2.7b", "q4_0"): (303, 1_630),
    (LONG, "mamba2-2.7b", "q4_0"): (15_900, 130_000),
}


@dataclass(frozen=True)
class Row:
    title: str
    flags: str
    shape: str
    format: str
    disable: str = ""


ROWS = [
    *(Row(*work, "llama-3.1-8b", "bf16") for work in (DECODE, DEEP, STREAMS, SHORT, LONG)),
    Row(*PORTABLE, "llama-3.1-8b", "bf16", HOPPER),
    Row(*DECODE, "llama-3.1-8b", "q4_0"),
    *(Row(*at_depth(depth), "llama-3.1-8b", "q4_0") for depth in (512, 2048, 8192, 32768)),
    *(Row(*in_streams(streams), "llama-3.1-8b", "q4_0") for streams in (4, 16, 32, 64, 128)),
    *(Row(*work, "llama-3.1-8b", "q4_0") for work in (SHORT, LONG)),
    Row(*PORTABLE, "llama-3.1-8b", "q4_0", HOPPER),
    *(Row(*DECODE, "llama-3.1-8b", name) for name in ("q4_k", "mlx4", "q6_k", "q8_0")),
    *(Row(*work, "llama-3.1-8b", MIX) for work in (DECODE, LONG)),
    *(Row(*DECODE, "llama-3.2-1b", name) for name in ("bf16", "q4_0")),
    *(Row(*work, "qwen3-4b", name) for name in ("bf16", "q4_k") for work in (DECODE, LONG)),
    *(Row(*DECODE, "bitnet-2b", name) for name in ("bf16", "bitnet")),
    *(Row(*work, "qwen3-30b-a3b", "q4_k") for work in (DECODE, LONG)),
    *(Row(*work, "mamba2-2.7b", "q4_0") for work in (DECODE, LONG)),
]


def model_flags(row: Row, folder: Path) -> list[str]:
    if row.format != MIX:
        return ["--shape", row.shape, "--format", row.format]
    path = folder / f"{row.shape}.gguf"
    if not path.exists():
        write_gguf(path, FORMATS[MIX], shape=SHAPES[row.shape])
    return ["-m", str(path)]


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", type=Path, default=Path(__file__).parent.parent / "build/bin/lanefold")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="a regular expression for 'ROW SHAPE FORMAT'")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="an SVG file to write, on an H100")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.only, f"{row.title} {row.shape} {row.format}")]
    if not rows:
        parser.error(f"no row matches {options.only}")

    print("| Row | Shape | Format | tok/s | GB/s | llama.cpp | Limit |\n|---|---|---|--:|--:|--:|--:|")
    comparisons = []
    for row in rows:
        command = [options.lanefold, "bench", *model_flags(row, folder), *row.flags.split()]
        command += ["--device", options.device, "-r", str(options.repetitions), "--json"]
        environment = os.environ | {"LANEFOLD_DISABLE": row.disable}
        figures = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
        speed = figures["decode_tok_s"] or figures["prefill_tok_s"]
        traffic = f"{figures['decode_gb_s']:,.0f}" if figures["decode_gb_s"] else ""
        others = " | "
        known = H100.get(((row.title, row.flags), row.shape, row.format))
        if known and "H100 80GB HBM3" in figures["device_name"]:
            comparisons.append(Comparison(f"{row.shape} {row.format}, {row.title}", speed, *known))
            others = f"{known[0]:,} | {known[1]:,}"
        print(f"| {row.title} | {row.shape} | {row.format} | {speed:,.0f} | {traffic} | {others} |", flush=True)
    print(f"\n{figures['device_name']}, medians of {options.repetitions}")
    if options.plot:
        if not comparisons:
            parser.error("there is nothing to plot: llama.cpp's figures are for some rows on an H100 80GB HBM3")
        options.plot.write_text(draw(comparisons))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
