#!/usr/bin/env python3
"""A load generator for any server that has OpenAI's /v1/completions. It starts the command that follows `--`, which
must listen on --port of 127.0.0.1, and sends it prompts of random token ids.

    bench/serve.py --streams 1 32 --cached 4000 -- lanefold serve --shape llama-3.1-8b --format q4_0 --parallel 32
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import NamedTuple

NEW_TOKENS = 32  # that a cached turn adds


class Timing(NamedTuple):
    sent: float
    arrivals: list[float]  # of each token


def random_prompt(length: int) -> list[int]:
    return random.choices(range(1000, 30000), k=length)


def connect(port: int) -> contextlib.closing[HTTPConnection]:
    return contextlib.closing(HTTPConnection("127.0.0.1", port))


def token_times(connection: HTTPConnection, prompt: list[int], tokens: int, cache: bool = False) -> Timing:
    fields = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "cache_prompt": cache}
    body = json.dumps(fields | {"stream": True}).encode()
    sent = time.perf_counter()
    connection.request("POST", "/v1/completions", body)
    response = connection.getresponse()
    events = [(time.perf_counter(), line) for line in response if line.strip() and not line.startswith(b":")]
    times = [moment for moment, line in events if b'"choices"' in line]
    if response.status != 200 or len(times) < tokens:
        sys.exit(f"asked for {tokens} tokens, and got {len(times)} and then {events[-1][1].decode()}")
    return Timing(sent, times[:tokens])


def one_stream(port: int, prompt: list[int], tokens: int) -> list[float]:
    with connect(port) as connection:
        return token_times(connection, prompt, tokens).arrivals


def time_streams(port: int, streams: int, prompt: int, tokens: int) -> tuple[float, float]:
    """Drawn tokens a second: from the first request to the last token, and while every stream decodes."""
    prompts = [random_prompt(prompt) for _ in range(streams)]
    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        arrivals = list(pool.map(lambda each: one_stream(port, each, tokens), prompts))
    total = streams * tokens / (max(times[-1] for times in arrivals) - start)
    first, last = max(times[0] for times in arrivals), min(times[-1] for times in arrivals)
    between = sum(first < moment <= last for times in arrivals for moment in times)
    return total, between / (last - first) if last > first else float("nan")


def time_turns(port: int, length: int) -> tuple[float, float]:
    """Seconds to the first token of a new conversation, and of its next turn on the same connection."""
    prompt = random_prompt(length)
    with connect(port) as connection:
        cold, cached = (token_times(connection, turn, 1, True) for turn in (prompt, prompt + random_prompt(NEW_TOKENS)))
    return cold.arrivals[0] - cold.sent, cached.arrivals[0] - cached.sent


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), connect(port) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def running(command: list[str], port: int) -> Iterator[None]:
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log) as process,
    ):
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.01)
            yield
        finally:
            process.terminate()


def time_start(command: list[str], port: int) -> float:
    """Seconds from the command to the first token."""
    start = time.perf_counter()
    with running(command, port):
        return one_stream(port, random_prompt(8), 1)[0] - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="+", help="starts the server; --port is added to it")
    parser.add_argument("--streams", type=int, nargs="*", default=[1], help="clients at once (default 1)")
    parser.add_argument("--cached", type=int, metavar="TOKENS", help="also time a turn that follows this many tokens")
    parser.add_argument("--start-up", action="store_true", help="also time the first token from the command on")
    for name, default in {"port": 18080, "prompt": 512, "tokens": 128, "repetitions": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    options = parser.parse_args()
    rounds = range(options.repetitions)

    if options.start_up:
        seconds = statistics.median(time_start(options.command, options.port) for _ in rounds)
        print(f"start-up: {seconds:.2f} s to the first token", flush=True)
    with running(options.command, options.port):
        one_stream(options.port, random_prompt(8), 8)
        for streams in options.streams:
            runs = [time_streams(options.port, streams, options.prompt, options.tokens) for _ in rounds]
            total, decoding = map(statistics.median, zip(*runs, strict=True))
            print(f"{streams} streams: {total:,.1f} tok/s in total, {decoding:,.1f} while all decode", flush=True)
        if options.cached:
            runs = [time_turns(options.port, options.cached) for _ in rounds]
            cold, cached = map(statistics.median, zip(*runs, strict=True))
            print(f"first token: {cold * 1000:,.2f} ms cold, {cached * 1000:,.2f} ms cached, {cold / cached:.1f}x")


if __name__ == "__main__":
    main()
