#!/usr/bin/env python3
"""Times GET /v1/catalog over a folder of GGUF models, which have whole headers and holes for weights."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from serve import connect, running
from timing_gguf import FORMATS, SHAPES, gguf_header

ROOT = Path(__file__).resolve().parent.parent


def write_models(folder: Path, count: int, shapes: list[str], layers: int | None) -> None:
    """Of each shape in turn, with its real number of words."""
    headers = [gguf_header(SHAPES[name], FORMATS["q4_0"], layers or SHAPES[name].layers, True) for name in shapes]
    for number in range(count):
        header, weight_bytes = headers[number % len(headers)]
        with (folder / f"model-{number}.gguf").open("wb") as file:
            file.write(header)
            file.truncate(len(header) + weight_bytes)
    os.sync()


def time_listing(port: int, count: int) -> float:
    with connect(port) as connection:
        start = time.perf_counter()
        connection.request("GET", "/v1/catalog")
        listing = connection.getresponse().read()
        seconds = time.perf_counter() - start
    runnable = sum(entry["runnable_on_backend"] for entry in json.loads(listing)["data"])
    if runnable != count:
        sys.exit(f"{runnable} of {count} models were listed as runnable")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", default=str(ROOT / "build/bin/lanefold"))
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--layers", type=int, help="instead of the real models' number")
    parser.add_argument("--port", type=int, default=18080)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder), options.models, options.shapes, options.layers)
        os.environ |= dict.fromkeys(["HOME", "HF_HOME", "HF_HUB_CACHE"], f"{folder}/empty")
        with running([options.lanefold, "serve", "--models-dir", folder, "--device", "cpu"], options.port):
            first, second = (time_listing(options.port, options.models) for _ in range(2))
    print(f"{options.models} models: {first:.2f} s at first, and then {second:.2f} s")


if __name__ == "__main__":
    main()
