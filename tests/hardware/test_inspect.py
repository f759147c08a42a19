"""`inspect` against arithmetic on a model's shape, and against what loading then does."""

import pytest

from cli.program import Program
from cli.scripted_model import write_model

LLAMA_8B = ["--shape", "llama-3.1-8b"]
PARAMETERS = 8_030_261_248
KV_BYTES_A_TOKEN = 32 * 2 * 8 * 128 * 2  # layers, keys and values, heads, their size, bf16
PAGE = 16


@pytest.fixture(scope="module")
def lanefold(bin_dir, device):
    return Program(bin_dir, device)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("inspect") / "model")


def test_the_items_follow_from_the_shape_and_add_up(lanefold):
    plan = lanefold.json("inspect", *LLAMA_8B, "-c", 4096, "--parallel", 3, "--memory-limit", "64G")
    assert plan["weights_bytes"] == pytest.approx(2 * PARAMETERS, rel=0.005)
    assert plan["kv_bytes"] == 3 * 4096 * KV_BYTES_A_TOKEN
    assert plan["total_bytes"] == sum(plan[f"{item}_bytes"] for item in ["weights", "kv", "activations", "scratch"])
    assert (plan["fits"], plan["advice"], plan["kv_type"]) == (True, None, "bf16")


def test_the_largest_context_goes_past_the_default_up_to_the_models_own(lanefold):
    plan = lanefold.json("inspect", *LLAMA_8B, "--memory-limit", "64G")
    assert (plan["context"], plan["max_context"]) == (32768, 131072)


def test_loading_takes_the_largest_context_and_refuses_one_page_more(lanefold, model):
    needed = lanefold.json("inspect", model, "--memory-limit", "4G", "-c", 64)["total_bytes"]
    limit = ["--memory-limit", needed]
    assert lanefold.json("inspect", model, *limit)["max_context"] == 64
    lanefold("generate", model, "-p", "x" * 63, "-n", 1, "-c", 64, *limit)

    beyond = lanefold.json("inspect", model, "-c", 64 + PAGE, *limit)
    assert (beyond["fits"], beyond["advice"]) == (False, "use -c 64 or less")
    assert "use -c 64" in lanefold.refusal("serve", model, "--port", 0, "--parallel", 1, "-c", 64 + PAGE, *limit)
    assert "this needs" in lanefold.refusal("generate", model, "-p", "x" * 127, "-n", 1, "-c", 128, *limit)


def test_if_nothing_fits_it_says_what_to_change(lanefold):
    plan = lanefold.json("inspect", *LLAMA_8B, "--memory-limit", "4G")
    assert (plan["fits"], plan["max_context"]) == (False, None)
    assert "raise --memory-limit" in plan["advice"] and "smaller model" in plan["advice"]
    assert plan["advice"] in lanefold("inspect", *LLAMA_8B, "--memory-limit", "4G")[0]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "MODEL is missing"),
        ([*LLAMA_8B, "--memory-limit", "-1G"], 2, "'-1G' is not a size"),
        ([*LLAMA_8B, "--parallel", 0], 2, "--parallel"),
        ([*LLAMA_8B, "-c", 200_000], 1, "131"),
    ],
)
def test_bad_input_is_named(lanefold, arguments, code, words):
    assert words in lanefold.refusal("inspect", *arguments, code=code)
