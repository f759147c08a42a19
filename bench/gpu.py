#!/usr/bin/env python3
"""Time lanefold on a GPU, and print the table of docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    title: str
    shape: str
    flags: str
    disable: str = ""


ROWS = [
    Row("decode 128", "llama-3.1-8b", "-p 0 -n 128"),
    Row("decode 128", "llama-3.2-1b", "-p 0 -n 128"),
    Row("decode 128", "qwen3-4b", "-p 0 -n 128"),
    Row("decode 128 at depth 8,192", "llama-3.1-8b", "-p 0 -n 128 --depth 8192"),
    Row("decode 128, 32 streams at depth 512", "llama-3.1-8b", "-p 0 -n 128 --depth 512 --batch 32"),
    Row("prefill 128", "llama-3.1-8b", "-p 128 -n 0"),
    Row("prefill 2,048", "llama-3.1-8b", "-p 2048 -n 0"),
    Row("prefill 2,048", "qwen3-4b", "-p 2048 -n 0"),
    Row("prefill 2,048, portable kernels only", "llama-3.1-8b", "-p 2048 -n 0", "linear_hopper_256,linear_hopper_128"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", type=Path, default=Path(__file__).parent.parent / "build/bin/lanefold")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--format", default="bf16")
    parser.add_argument("--repetitions", type=int, default=5)
    options = parser.parse_args()

    print("| Row | Shape | tok/s | GB/s |\n|---|---|--:|--:|")
    for row in ROWS:
        command = [options.lanefold, "bench", "--shape", row.shape, "--format", options.format, *row.flags.split()]
        command += ["--device", options.device, "-r", str(options.repetitions), "--json"]
        environment = os.environ | {"LANEFOLD_DISABLE": row.disable}
        figures = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
        speed = figures["decode_tok_s"] or figures["prefill_tok_s"]
        traffic = f"{figures['decode_gb_s']:,.0f}" if figures["decode_gb_s"] else ""
        print(f"| {row.title} | {row.shape} | {speed:,.0f} | {traffic} |", flush=True)
    print(f"\n{figures['device_name']}, {options.format}, medians of {options.repetitions}")


if __name__ == "__main__":
    main()
