"""Every family against transformers, on tiny checkpoints.

To match is to be no further from f32 transformers than twice as far as transformers is at our precision.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from logits import Checkpoint, Run
from tiny_checkpoints import CASES, F32, edit_tensors, logits_of, write_checkpoint

FUSED_OPS = "fused_linear,fused_add_rms_norm,fused_rope_qk_append,paged_attention,gumbel_max_sample,rejection_sample"
EXPANDED_CASES = ["gpt2", "llama-linear-biases", "qwen3-window", "phi3-short-factors-partial", "gemma3-text"]


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny checkpoints")
    made = {}
    for name, case in CASES.items():
        folder = root / name
        write_checkpoint(case, folder)
        made[name] = Checkpoint(folder, logits_of(case, folder, F32), logits_of(case, folder, case.operand_type))
    return made


@pytest.fixture(scope="session")
def run_cases(bin_dir, checkpoints, tmp_path_factory):
    def run(device, names, disable=""):
        folders = [checkpoints[name].folder for name in names]
        return Run(bin_dir, device, folders, tmp_path_factory.mktemp("logits"), disable)

    return run


@pytest.fixture(scope="session")
def on_reference(run_cases):
    return run_cases("reference", CASES)


@pytest.fixture(scope="session")
def on_device(run_cases, device):
    return run_cases(device, CASES)


@pytest.fixture(scope="session")
def expanded(run_cases, device):
    return run_cases(device, EXPANDED_CASES, FUSED_OPS)


@pytest.mark.parametrize("name", CASES)
def test_reference_matches_transformers(name, checkpoints, on_reference):
    assert checkpoints[name].error_ratio(on_reference.logits(name)) <= 2


@pytest.mark.parametrize("name", CASES)
def test_device_matches_transformers(name, checkpoints, on_device):
    assert checkpoints[name].error_ratio(on_device.logits(name)) <= 2


@pytest.mark.parametrize("name", EXPANDED_CASES)
def test_expansions_match_transformers(name, checkpoints, expanded):
    assert checkpoints[name].error_ratio(expanded.logits(name)) <= 2


@pytest.mark.parametrize("target", ["gfx1030", "gfx1151", "gfx1201", "gfx942"])
def test_a_whole_model_matches_on_each_simulated_amd_gpu(target, checkpoints, run_cases, bin_dir):
    if not (bin_dir.parent / f"lib/lanefold/liblanefold-sim-{target}.so").exists():
        pytest.skip(f"sim:{target} was not built")
    assert checkpoints["llama3"].error_ratio(run_cases(f"sim:{target}", ["llama3"]).logits("llama3")) <= 2


def test_driver_ends_cleanly(on_device, expanded):
    """A wrapper tells of a fault by its exit code, even if the logits are right."""
    for run in (on_device, expanded):
        assert run.exit_code == 0, run.messages


def test_the_manual_has_the_registrys_table(bin_dir):
    table = subprocess.check_output([bin_dir / "lanefold", "families", "--markdown"], text=True)
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text()
    assert f"\n\n{table}\n" in page, "replace its first table with the output of `lanefold families --markdown`"


# Faults that the comparison must notice: a case, and a tensor to fill with a number or a config key to change.
FAULTS = [
    ("llama3", "model.layers.1.post_attention_layernorm.weight", 1),
    ("qwen3", "model.layers.1.self_attn.k_norm.weight", 1),
    ("gemma3-text", "model.layers.2.post_feedforward_layernorm.weight", 0),
    ("gpt2", "h.1.ln_1.weight", 1),
    ("qwen2-yarn", "model.layers.1.self_attn.q_proj.bias", 0),
    ("llama3", "rope_scaling", None),
    ("llama-linear-biases", "rope_scaling", None),
    ("qwen2-yarn", "rope_scaling", None),
    ("phi3-long-factors", "rope_scaling", None),
    ("gemma3-text", "rope_scaling", None),
    ("phi3-long-factors", "original_max_position_embeddings", 300),
    ("mistral-window", "sliding_window", 38),
    ("qwen2-window", "sliding_window", 149),
    ("llama2", "rms_norm_eps", 1e-6),
]


@pytest.mark.parametrize(("name", "key", "value"), FAULTS)
def test_a_fault_does_not_match(name, key, value, checkpoints, bin_dir, tmp_path):
    folder = shutil.copytree(checkpoints[name].folder, tmp_path / "faulty" / name)
    config = json.loads((folder / "config.json").read_text())
    if key in config:
        (folder / "config.json").write_text(json.dumps(config | {key: value}))
    else:
        edit_tensors(folder, lambda tensors: tensors | {key: torch.full_like(tensors[key], value)})
    logits = Run(bin_dir, "reference", [folder], tmp_path).logits(name)
    assert checkpoints[name].error_ratio(logits) > 2
