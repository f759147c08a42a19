"""Speculation changes no token and no log-probability, and tells what it does."""

import json
import random
import shutil

import pytest
from prediction_heads import add_head
from sparse_cases import glm4_moe

from cli.program import Program
from server.harness import TEXT, wait_for
from server.tiny_models import CONFIGS, write_tiny

POLICY = "/v1/internal/mtp-policy"
FIELDS = {"schema_version", "state", "reason", "verdict", "mtp_enabled", "target", "drafter", "hardware", "vendor"}
FIELDS |= {"device_name", "device_architecture", "block_size", "acceptance_rate", "speedup", "samples"}
FIELDS |= {"samples_required"}

# With few tokens to choose from, lookup is often right. So is any network at a high temperature, by sharing the noise.
FEW = {"logit_bias": dict.fromkeys(b"abc", 100)}
DIGITS = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "string", "pattern": "^[01]{30}$"}}}
SETTINGS: list[dict] = [
    {"temperature": 0},
    {"temperature": 0, "frequency_penalty": 0.1} | FEW,
    {"temperature": 1, "top_p": 0.9, "stop": ["abcab"]} | FEW,
    {"temperature": 5, "presence_penalty": 0.2},
    {"temperature": 5, "response_format": DIGITS, "ignore_eos": False},
]
PROMPTS = [[*b"Every prompt begins like this.", *random.Random(seed).randbytes(3 + 7 * seed)] for seed in range(5)]


def ask_all(server):
    """Each setting with one prompt, and then with five at once."""
    replies = []
    for settings in SETTINGS:
        for prompt in (PROMPTS[2], PROMPTS):
            body = {"prompt": prompt, "max_tokens": 45, "seed": 3, "logprobs": 2, "ignore_eos": True}
            replies.append(server.call(TEXT, body | settings))
    server.wait_until_idle()
    return replies


def total(replies, key):
    return sum(reply["account"][key] for reply in replies)


@pytest.mark.parametrize("kind", [*CONFIGS, "glm"])
def test_every_drafter_gives_the_plain_replies(kind, device, serve, tmp_path):
    if device.startswith("sim"):
        pytest.skip("sim is too slow for thousands of steps; ports_test shows that its rows are independent")
    model = write_tiny(tmp_path / kind, CONFIGS.get(kind) or glm4_moe())
    drafters = [["lookup"], [write_tiny(tmp_path / "other", CONFIGS["dense" if kind == "mamba" else "mamba"])]]
    if kind in ("delta", "glm"):
        add_head(model)
        drafters.append(["mtp"])
    plain = ask_all(serve(model, "--draft", "off", device=device))
    assert total(plain, "drafted_tokens") == 0
    for flags in [[*drafter, "--draft-depth", depth] for drafter, depth in zip(drafters, [7, 2, 3], strict=False)]:
        replies = ask_all(serve(model, "--draft", *flags, device=device))
        assert [reply["choices"] for reply in replies] == [reply["choices"] for reply in plain]
        assert 50 < total(replies, "accepted_tokens") < total(replies, "drafted_tokens"), flags
    assert [reply["choices"] for reply in ask_all(serve(model, device=device))] == [reply["choices"] for reply in plain]


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_model_that_drafts_for_itself_is_always_right(kind, temperature, bin_dir, tmp_path):
    model = write_tiny(tmp_path / kind, CONFIGS[kind])
    flags = ["-p", "Some text", "-n", 60, "--ignore-eos", "--temp", temperature, "--draft", model, "--draft-depth", 3]
    reply = Program(bin_dir).json("generate", model, *flags)
    assert reply["accepted_tokens"] == reply["drafted_tokens"] == 44


def test_a_text_longer_than_the_drafter_can_see_is_still_drafted(bin_dir, tmp_path):
    model = write_tiny(tmp_path / "model", CONFIGS["dense"])
    short = write_tiny(tmp_path / "short", CONFIGS["dense"] | {"max_position_embeddings": 32})
    flags = ["generate", model, "-p", "Some text " * 9, "-n", 100, "--ignore-eos", "--temp", 9, "--seed", 1, "--draft"]
    plain, drafted = (Program(bin_dir).json(*flags, *more) for more in (["off"], [short, "--draft-depth", 1]))
    assert drafted["logprobs"] == plain["logprobs"]
    assert drafted["accepted_tokens"] > 0.6 * drafted["drafted_tokens"] > 25


def test_a_drafter_that_cannot_serve_is_refused_at_load(bin_dir, tmp_path):
    model = write_tiny(tmp_path / "model", CONFIGS["dense"])
    swapped = shutil.copytree(model, tmp_path / "swapped")
    tokenizer = json.loads((swapped / "tokenizer.json").read_text())
    words = tokenizer["model"]["vocab"]
    words["<0x61>"], words["<0x62>"] = words["<0x62>"], words["<0x61>"]
    (swapped / "tokenizer.json").write_text(json.dumps(tokenizer))
    causes = {swapped: "another vocabulary: token 97", "mtp": "no multi-token prediction head"}
    causes |= {"llama-3.2-1b": "another vocabulary, of 128256 tokens", tmp_path / "absent": "--draft takes lookup"}
    for command in (["generate", model, "-p", "Hi"], ["serve", model, "--port", 0]):
        for drafter, cause in causes.items():
            assert cause in Program(bin_dir).refusal(*command, "--draft", drafter)


def test_the_policy_is_told_and_kept(serve, scripted, tmp_path):
    def policy_of(*flags):
        server = serve(scripted, *flags, LANEFOLD_CACHE_DIR=str(tmp_path))
        policy = server.call(POLICY)
        assert set(policy) == FIELDS and policy["schema_version"] == 1
        return server, policy

    off = policy_of("--draft", "off")[1]
    assert [off[key] for key in ("state", "verdict", "mtp_enabled", "drafter")] == ["unavailable", None, False, None]
    forced = policy_of("--draft-depth", 3)[1]
    assert [forced[key] for key in ("state", "block_size", "mtp_enabled")] == ["forced", 4, True]

    server, fresh = policy_of()
    assert [fresh[key] for key in ("state", "drafter", "samples", "speedup")] == ["profiling", "lookup", 0, None]
    body = {"prompt": "A secret ~", "max_tokens": 40}
    wait_for(lambda: server.call(TEXT, body) and server.call(POLICY)["state"] == "settled")
    settled = server.call(POLICY)
    assert settled["acceptance_rate"] == 1 and settled["speedup"] > 0 and settled["verdict"] in ("enable", "decline")
    (hint,) = (tmp_path / "speculation").iterdir()
    assert json.loads(hint.read_text())["version"] == 1 and "secret" not in hint.read_text()
    assert policy_of()[1]["state"] == "settled"
    hint.write_text("{")
    assert policy_of()[1]["state"] == "profiling"


def test_a_cache_that_cannot_be_written_gives_one_warning(bin_dir, scripted, tmp_path):
    (tmp_path / "file").touch()
    _, log = Program(bin_dir)("generate", scripted, "-p", "~", "-n", 200, LANEFOLD_CACHE_DIR=str(tmp_path / "file"))
    assert log.count("warning: cannot write") == 1
