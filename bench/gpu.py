#!/usr/bin/env python3
"""Time lanefold on a GPU, and print the table of docs/benchmarks.md."""

import argparse
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

DECODE = ("decode 128", "-p 0 -n 128")
DEEP = ("decode 128 at depth 8,192", "-p 0 -n 128 --depth 8192")
STREAMS = ("decode 128, 32 streams at depth 512", "-p 0 -n 128 --depth 512 --batch 32")
SHORT = ("prefill 128", "-p 128 -n 0")
LONG = ("prefill 2,048", "-p 2048 -n 0")
PORTABLE = ("prefill 2,048, portable kernels only", "-p 2048 -n 0")
HOPPER = "linear_hopper_256,linear_hopper_128,quantized_hopper,quantized_hopper_64,quantized_hopper_32,"
HOPPER += "paged_attention_hopper"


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
    *(Row(*work, "llama-3.1-8b", "q4_0") for work in (DECODE, DEEP, STREAMS, SHORT, LONG)),
    Row(*PORTABLE, "llama-3.1-8b", "q4_0", HOPPER),
    *(Row(*DECODE, "llama-3.1-8b", name) for name in ("q4_k", "mlx4", "q6_k", "q8_0")),
    *(Row(*DECODE, "llama-3.2-1b", name) for name in ("bf16", "q4_0")),
    *(Row(*work, "qwen3-4b", name) for name in ("bf16", "q4_k") for work in (DECODE, LONG)),
    *(Row(*DECODE, "bitnet-2b", name) for name in ("bf16", "bitnet")),
    *(Row(*work, "qwen3-30b-a3b", "q4_k") for work in (DECODE, LONG)),
    *(Row(*work, "mamba2-2.7b", "q4_0") for work in (DECODE, LONG)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", type=Path, default=Path(__file__).parent.parent / "build/bin/lanefold")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="a regular expression for 'ROW SHAPE FORMAT'")
    parser.add_argument("--repetitions", type=int, default=5)
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.only, f"{row.title} {row.shape} {row.format}")]
    if not rows:
        parser.error(f"no row matches {options.only}")

    print("| Row | Shape | Format | tok/s | GB/s |\n|---|---|---|--:|--:|")
    for row in rows:
        command = [options.lanefold, "bench", "--shape", row.shape, "--format", row.format, *row.flags.split()]
        command += ["--device", options.device, "-r", str(options.repetitions), "--json"]
        environment = os.environ | {"LANEFOLD_DISABLE": row.disable}
        figures = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
        speed = figures["decode_tok_s"] or figures["prefill_tok_s"]
        traffic = f"{figures['decode_gb_s']:,.0f}" if figures["decode_gb_s"] else ""
        print(f"| {row.title} | {row.shape} | {row.format} | {speed:,.0f} | {traffic} |", flush=True)
    print(f"\n{figures['device_name']}, medians of {options.repetitions}")


if __name__ == "__main__":
    main()
