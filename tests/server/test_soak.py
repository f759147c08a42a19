"""Many clients at once, of which some send nonsense and some leave. LANEFOLD_SOAK_REQUESTS sets how many requests."""

import contextlib
import json
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from server.harness import CHAT, TEXT, say
from server.tiny_models import CONFIGS, write_tiny

REQUESTS = int(os.environ.get("LANEFOLD_SOAK_REQUESTS", "500"))
CLIENTS = 64
SCHEMA = {"type": "object", "properties": {"a": {"enum": [1, 22]}, "b": {"type": "boolean"}}, "required": ["a"]}
TOOL = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}
CHANGING = {"id", "call_id", "item_id", "created", "created_at", "account", "timings", "usage", "tokens_cached"}


def make_request(seed):
    numbers = random.Random(seed)
    text = "The same start for many of them. " * numbers.randint(0, 3) + numbers.randbytes(numbers.randint(1, 30)).hex()
    common = {"seed": seed, "temperature": seed % 3 / 2, "stream": seed % 2 == 0}
    most = numbers.randint(1, 40)
    chat = {"messages": say(text), "max_tokens": most}
    path, body = numbers.choice(
        [
            (CHAT, chat | {"logprobs": True, "stop": ["a"], "presence_penalty": 1}),
            (CHAT, chat | {"response_format": {"type": "json_schema", "schema": SCHEMA}}),
            (CHAT, chat | {"messages": say(text[-9:]), "tools": [TOOL], "tool_choice": "required"}),
            (TEXT, {"prompt": text, "max_tokens": most, "echo": True, "logprobs": 1}),
            (TEXT, {"prompt": text, "max_tokens": most, "n": 3, "temperature": 1, "stream": False}),
            ("/v1/responses", {"input": text, "max_output_tokens": most}),
            ("/v1/messages", chat),
            ("/completion", {"prompt": text, "n_predict": most}),
        ]
    )
    return path, common | body


def lasting(value):
    if isinstance(value, dict):
        return {key: lasting(item) for key, item in value.items() if key not in CHANGING}
    return list(map(lasting, value)) if isinstance(value, list) else value


def reply_to(server, path, body):
    return lasting(server.stream(path, body) if body["stream"] else server.call(path, body))


def resident_kib(server):
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0])


def test_a_soak_leaves_no_wrong_reply_and_no_memory_behind(serve, tmp_path):
    server = serve(write_tiny(tmp_path / "hybrid", CONFIGS["mamba"]), "--parallel", 16, "--kv-tokens", 1024)
    requests = [make_request(seed) for seed in range(min(REQUESTS // 5, 200))]
    expected = [reply_to(server, path, body) for path, body in requests]

    def client(number):
        numbers = random.Random(number)
        index = numbers.randrange(len(requests))
        path, body = requests[index]
        if number % 10 == 3:
            text = json.dumps(body).encode()
            spoilt = numbers.choice([text[: numbers.randrange(len(text))], body | {"top_p": [2]}, b"\xff" + text])
            assert server.refusal(path, spoilt)
        elif number % 10 == 7:
            with contextlib.closing(server.send(path, body)):
                time.sleep(numbers.random() / 20)
        else:
            assert reply_to(server, path, body) == expected[index]

    memory = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for part in range(5):
            list(pool.map(client, range(part * REQUESTS // 5, (part + 1) * REQUESTS // 5)))
            server.wait_until_idle()
            memory.append(resident_kib(server))
    print(f"{REQUESTS} requests, {server.metric('preemptions_total'):.0f} pre-emptions; resident KiB: {memory}")
    assert "Sanitizer" not in server.log
    if REQUESTS >= 5000:  # a shorter run is still filling the allocator's arenas
        assert memory[-1] < 1.05 * memory[1]
