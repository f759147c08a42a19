#!/usr/bin/env python3
"""Times lanefold and llama.cpp in turn on the same GGUF files, and prints the CPU table of docs/benchmarks.md.

Build llama-bench with GGML_NATIVE=ON: a generic build is several times slower. The files have random weights. They are
written to a temporary folder one at a time, and the largest of the default shape takes 2.5 GB.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from timing_gguf import FORMATS, SHAPES, write_gguf


class Figures(NamedTuple):
    prefill: float  # tokens per second
    decode: float
    peak_mib: float  # resident, with the pages of mapped files


def measure(command: list[str | Path]) -> tuple[Any, float]:
    """Gives the JSON that a program prints, and its peak memory in MiB."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, env=environment, stdout=output, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(f"{command[0]} failed:\n{errors.read()}")
        return json.load(output), usage.ru_maxrss / 1024


def time_llama_cpp(program: Path, flags: list[str]) -> Figures:
    (prefill, decode), peak = measure([program, *flags, "-ngl", "0", "-o", "json"])
    return Figures(prefill["avg_ts"], decode["avg_ts"], peak)


def time_lanefold(program: Path, flags: list[str]) -> Figures:
    result, peak = measure([program, "bench", *flags, "--device", "cpu", "--json"])
    return Figures(result["prefill_tok_s"], result["decode_tok_s"], peak)


def alternate(runs: dict[str, Callable[[], Figures]], rounds: int) -> list[Figures]:
    """Gives each run's medians. They take turns, so that a machine whose speed drifts treats all alike."""
    results: dict[str, list[Figures]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].append(figures := run())
            print(f"{name}: prefill {figures.prefill:.1f}, decode {figures.decode:.2f}", file=sys.stderr)
    return [Figures(*map(statistics.median, zip(*each, strict=True))) for each in results.values()]


def table_row(name: str, peer: Figures, ours: Figures) -> str:
    cells = [name.upper() if name != "f16" else name]
    for theirs, mine in ((peer.prefill, ours.prefill), (peer.decode, ours.decode)):
        cells += [f"{theirs:.1f}", f"{mine:.1f}", f"{mine / theirs:.2f}x"]
    return f"| {' | '.join(cells)} | {peer.peak_mib:.0f} | {ours.peak_mib:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="the path of llama.cpp's llama-bench")
    parser.add_argument("--lanefold", type=Path, default=Path(__file__).parents[1] / "build/bin/lanefold")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--shape", choices=SHAPES, default="llama-3.2-1b")
    parser.add_argument("--layers", type=int, help="instead of the real model's number")
    counts = {"threads": 2, "rounds": 3, "prompt": 512, "decode": 32}
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    arguments = parser.parse_args()
    peer, lanefold = arguments.llama_bench.absolute(), arguments.lanefold.absolute()
    for program in (peer, lanefold):
        if not program.is_file():
            parser.error(f"there is no program at {program}; build it first")
    for name in [*counts, "layers"]:
        if (count := getattr(arguments, name)) is not None and count < 1:
            parser.error(f"--{name} is {count}; give 1 or more")

    print(
        "| Format | Prefill: llama.cpp | lanefold | Ratio | Decode: llama.cpp | lanefold | Ratio "
        "| Peak MiB: llama.cpp | lanefold |"
    )
    print("|---" * 9 + "|")
    for name in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / f"{name}.gguf"
            write_gguf(model, FORMATS[name], arguments.layers, SHAPES[arguments.shape])
            settings = {"-m": model, "-p": arguments.prompt, "-n": arguments.decode, "-t": arguments.threads, "-r": 1}
            flags = [str(word) for setting in settings.items() for word in setting]  # both programs know these
            runs: dict[str, Callable[[], Figures]] = {
                f"llama.cpp {name}": partial(time_llama_cpp, peer, flags),
                f"lanefold {name}": partial(time_lanefold, lanefold, flags),
            }
            print(table_row(name, *alternate(runs, arguments.rounds)), flush=True)


if __name__ == "__main__":
    main()
