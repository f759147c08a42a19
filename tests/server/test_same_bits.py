"""A seeded request gives the same tokens and logprobs, whatever else the server does."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from server.harness import TEXT
from server.tiny_models import CONFIGS, write_tiny

SETTINGS = {"max_tokens": 40, "temperature": 1, "top_p": 0.95, "frequency_penalty": 0.5, "seed": 7, "logprobs": 2}
SETTINGS |= {"ignore_eos": True}


def prompt_of(seed):
    numbers = random.Random(seed)
    return [*b"Every prompt begins like this.", *numbers.randbytes(numbers.randint(5, 60))]


@pytest.mark.parametrize("kind", CONFIGS)
def test_alone_among_others_from_the_cache_and_after_preemption(kind, device, serve, tmp_path):
    if device.startswith("sim"):
        pytest.skip("sim is too slow for thousands of steps; ports_test shows the same of its kernels")
    model = write_tiny(tmp_path / kind, CONFIGS[kind])
    prompts = [prompt_of(seed) for seed in range(16)]

    def ask(server, prompt, **fields):
        reply = server.call(TEXT, SETTINGS | {"prompt": prompt} | fields)
        return [choice["logprobs"] for choice in reply["choices"]], reply["account"]

    cold = serve(model, "--parallel", 1, "--no-cache-prompt", device=device)
    alone = [ask(cold, prompt)[0][0] for prompt in prompts]
    assert len({str(reply) for reply in alone}) == 16

    server = serve(model, "--parallel", 16, device=device)
    assert ask(server, prompts)[0] == alone
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda prompt: ask(server, prompt)[0][0], prompts)) == alone
    for index in [0, 1, 0]:
        ask(server, prompts[index])
        replies, account = ask(server, prompts[index])
        assert replies == [alone[index]] and account["reused_tokens"] >= 16

    tight = serve(model, "--parallel", 16, "--kv-tokens", 256, device=device)
    replies, account = ask(tight, prompts)
    assert replies == alone and account["preemptions"] > 0
    for each in (server, tight):
        each.wait_until_idle()
