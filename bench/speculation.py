#!/usr/bin/env python3
"""Times what speculation gains and costs. Runs with and without it take turns, and each starts with no hints."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PASSAGE = (
    "The harbour town wakes before dawn. Fishermen carry their nets down to the boats, and the baker lights the ovens "
    "in the narrow street behind the church. By seven the market is full of crates of herring, wheels of cheese and "
    "baskets of red apples. Children cross the square on their way to school, while the old men sit by the fountain "
    "and argue about the weather. In the afternoon the wind turns, the boats come home one after another, and the "
    "gulls follow them all the way to the pier. When the lamps are lit, the town grows quiet again, and only the "
    "lighthouse keeps watch over the dark water."
)
TASKS = {"repeats a passage": "Repeat this text exactly", "edits it": "Copy this text, but change 'boats' to 'ships'"}
USELESS = ["--draft", "llama-3.2-1b"]  # its random weights have nothing to do with the target's
OFF = ["--draft", "off"]


def run(command: list[str]) -> Any:
    with tempfile.TemporaryDirectory() as hints:
        done = subprocess.run([*command, "--json"], env=os.environ | {"LANEFOLD_CACHE_DIR": hints}, capture_output=True)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def compare(title: str, command: list[str], drafter: list[str], figure: str, rounds: int) -> None:
    pairs = [(run(command + OFF), run(command + drafter)) for _ in range(rounds)]
    if any(plain.get("logprobs") != drafted.get("logprobs") for plain, drafted in pairs):
        sys.exit(f"{title}: speculation changed the reply")
    before, after = (statistics.median(result[figure] for result in side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(drafted[figure] / plain[figure] for plain, drafted in pairs)
    print(f"| {title} | {figure} | {before:.2f} | {after:.2f} | {ratio:.3f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lanefold", default=str(ROOT / "build/bin/lanefold"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", help="a chat model, to time lookup with")
    parser.add_argument("--layers", default="32", help="of llama-3.1-8b, which the costs are timed on; 0 skips them")
    parser.add_argument("--tokens", default="512", help="that are decoded beside a useless drafter")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    device = ["--device", options.device]

    print("| Case | Figure | Plain | Speculating | Ratio |\n|---|---|--:|--:|--:|")
    for title, task in TASKS.items() if options.model else ():
        command = [options.lanefold, "run", options.model, f"{task}:\n\n{PASSAGE}", "--temp", "0", "-n", "160"]
        compare(
            f"lookup, while a model {title}", command + device, ["--draft", "lookup"], "decode_tok_s", options.rounds
        )
    if options.layers != "0":
        bench = [options.lanefold, "bench", "--shape", "llama-3.1-8b", "--format", "q4_0", "--layers", options.layers]
        bench += [*device, "-p", "0", "-r", "1", "-n"]
        compare("a useless drafter", [*bench, options.tokens], USELESS, "decode_tok_s", options.rounds)
        compare(
            "verifying 4 tokens", [*bench, "32"], [*USELESS, "--draft-depth", "3"], "decode_step_ms", options.rounds
        )


if __name__ == "__main__":
    main()
