#!/usr/bin/env python3
"""Times `lanefold list` over a folder of GGUF models, which have whole headers and holes for weights."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing_gguf import FORMATS, SHAPES, gguf_header

ROOT = Path(__file__).resolve().parent.parent


def write_models(folder: Path, count: int) -> None:
    """Of each shape in turn, with its real number of layers and of words."""
    headers = [gguf_header(shape, FORMATS["q4_0"], shape.layers, words=True) for shape in SHAPES.values()]
    for number in range(count):
        with (folder / f"model-{number}.gguf").open("wb") as file:
            header, weight_bytes = headers[number % len(headers)]
            file.write(header)
            file.truncate(len(header) + weight_bytes)
    os.sync()


def time_listing(lanefold: Path, home: Path, count: int) -> float:
    command = [str(lanefold), "list", "--models-dir", str(home), "--device", "cpu", "--json"]
    environment = os.environ | dict.fromkeys(["HOME", "HF_HOME", "HF_HUB_CACHE"], str(home / "empty"))
    start = time.perf_counter()
    listing = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - start
    runnable = sum(entry["runnable_on_backend"] for entry in json.loads(listing)["data"])
    if runnable != count:
        sys.exit(f"only {runnable} of {count} models were listed as runnable")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", type=Path, default=ROOT / "build/bin/lanefold")
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        write_models(Path(home), options.models)
        seconds = [time_listing(options.lanefold, Path(home), options.models) for _ in range(options.rounds)]
    print(f"{options.models} models: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
