"""Multi-token prediction heads, fed by the drafter, against transformers' own module. The heads are untrained."""

import json
import os
import shlex
import subprocess

import llama_converter
import pytest
import torch
from logits import Checkpoint
from prediction_heads import add_head, head_logits
from sparse_cases import CONVERTED, EVEN_DELTA, case, glm4_moe, qwen3_5
from tiny_checkpoints import F16, F32, TOKENS, VOCABULARY, edit_tensors, write_checkpoint

from cli.program import Program

TEXT = TOKENS[:36]
# Every expert is chosen, so that no near tie in the routing can decide the test.
CONFIGS = {
    "glm4-moe": glm4_moe(num_experts_per_tok=6),
    "qwen3.5": qwen3_5("qwen3_5_text", tie_word_embeddings=True),
    "qwen3.5-moe": qwen3_5("qwen3_5_moe_text", num_experts_per_tok=5),
    "even-glm4-moe": CONVERTED["glm4-moe"] | {"num_experts_per_tok": 6},
    "even-qwen3.5": qwen3_5("qwen3_5_text", intermediate_size=96, **EVEN_DELTA),
}


def with_head(name, folder):
    write_checkpoint(case(CONFIGS[name], F16), folder / name)
    return add_head(folder / name)


def drafted_logits(bin_dir, device, model):
    out = model.with_name("logits")
    wrapper = shlex.split(os.environ.get("LANEFOLD_TEST_WRAPPER", ""))
    subprocess.run([*wrapper, bin_dir / "head_driver", device, model, out, *map(str, TEXT)], check=True)
    return torch.frombuffer(bytearray(out.read_bytes()), dtype=F32).reshape(-1, VOCABULARY)


def error_ratio(folder, logits):
    guesses = logits[::2].argmax(1).tolist()
    return Checkpoint(folder, *(head_logits(folder, dtype, TEXT, guesses) for dtype in (F32, F16))).error_ratio(logits)


@pytest.mark.parametrize("name", ["glm4-moe", "qwen3.5", "qwen3.5-moe"])
def test_a_head_matches_transformers(name, device, bin_dir, tmp_path):
    if device.startswith("sim") and name != "qwen3.5":
        pytest.skip("sim is slow, and a head has no kernels of its own")
    folder = with_head(name, tmp_path)
    assert error_ratio(folder, drafted_logits(bin_dir, device, folder)) <= 2


def test_a_head_with_another_norm_does_not_match(bin_dir, tmp_path):
    folder = with_head("glm4-moe", tmp_path)
    edit_tensors(folder, lambda tensors: tensors | {"model.layers.2.hnorm.weight": tensors["model.norm.weight"]})
    assert error_ratio(folder, drafted_logits(bin_dir, "cpu", folder)) > 2


@pytest.mark.skipif(not llama_converter.SOURCE.name, reason=llama_converter.ABSENT)
@pytest.mark.parametrize("name", ["even-glm4-moe", "even-qwen3.5"])
def test_a_head_in_a_gguf_matches(name, bin_dir, tmp_path):
    folder = with_head(name, tmp_path)
    llama_converter.convert([folder])
    assert error_ratio(folder, drafted_logits(bin_dir, "cpu", tmp_path / f"{name}.gguf")) <= 2


def test_the_plan_counts_the_head_but_not_the_tables_that_it_shares(bin_dir, tmp_path):
    config = CONFIGS["qwen3.5"] | {"vocab_size": 100_000}
    write_checkpoint(case(config, F16), tmp_path / "model")
    folder = add_head(tmp_path / "model")
    plans = {
        draft: Program(bin_dir).json("inspect", folder, "-c", 64, "--draft", draft) for draft in ("auto", "lookup")
    }
    assert (plans["auto"]["drafter"], plans["lookup"]["drafter_bytes"]) == ("mtp", 0)
    table_bytes = 2 * config["vocab_size"] * json.loads((folder / "config.json").read_text())["hidden_size"]
    assert 0 < plans["auto"]["drafter_bytes"] < table_bytes
    assert plans["auto"]["total_bytes"] >= plans["lookup"]["total_bytes"] + plans["auto"]["drafter_bytes"]
