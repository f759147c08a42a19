"""Quantised files against transformers' logits for the values that their own tools read from them.

To match is as in test_families.py. Where the CPU rounds activations to int8, so does the reference at our precision.
"""

import json
import shutil
import subprocess

import pytest
from logits import Checkpoint, Run
from quantized_checkpoints import RECIPES, TOKENS, kept_files
from safetensors.torch import load_file

CHUNKS = [33, 4]  # and the rest one at a time
SIMULATED = ["gguf-qwen2", "gguf-llama-I2_S", "mlx-mixed", "modelopt", "bitnet-multiplied", "gguf-mixed-split"]


@pytest.fixture(scope="session")
def files(bin_dir):
    return kept_files(bin_dir.parent / "test-files" / "formats")


def checkpoint(files, name, device):
    logits = load_file(files / f"{name}.logits")
    return Checkpoint(
        files / name, logits["exact"], logits["int8" if device == "cpu" and "int8" in logits else "rounded"]
    )


@pytest.fixture(scope="session")
def run_on(bin_dir, files, tmp_path_factory):
    runs = {}

    def run(device):
        if device not in runs:
            folders = [files / name for name in (SIMULATED if device.startswith("sim") else RECIPES)]
            runs[device] = Run(
                bin_dir, device, folders, tmp_path_factory.mktemp("logits"), tokens=TOKENS, chunks=CHUNKS
            )
        return runs[device]

    return run


@pytest.mark.parametrize("name", RECIPES)
def test_reference_matches(name, files, run_on):
    assert checkpoint(files, name, "reference").error_ratio(run_on("reference").logits(name)) <= 2


def test_device_matches(device, files, run_on, subtests):
    run = run_on(device)
    assert run.exit_code == 0, run.messages
    for folder in run.folders:
        with subtests.test(folder.name):
            assert checkpoint(files, folder.name, device).error_ratio(run.logits(folder.name)) <= 2


def lanefold(bin_dir, *arguments, code=0):
    command = [bin_dir / "lanefold", *arguments, "--device", "cpu", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout or "null"), done.stderr


def test_inspect_and_kernels_tell_of_each_format(bin_dir, files):
    plan, messages = lanefold(bin_dir, "inspect", files / "gguf-mixed-split")
    assert {use["format"]: use["converts_to"] for use in plan["formats"]} == {
        "Q6_K": None,
        "Q4_K": None,
        "Q5_K": "6-bit codes",
        "Q3_K": "4-bit codes",
    }
    assert [line.split()[1] for line in messages.splitlines() if " is converted to " in line] == ["Q5_K", "Q3_K"]
    assert lanefold(bin_dir, "kernels", files / "gguf-mixed-split")[0]["formats"] == plan["formats"]
    assert "share a projection with matrices that are not" in lanefold(bin_dir, "inspect", files / "gguf-half-plain")[1]
    table = lanefold(bin_dir, "kernels")[0]["backends"][0]["formats"]
    assert {row["capability"] for row in table} == {"native", "convert"}


@pytest.mark.parametrize("arguments", [["gguf-Q4_K"], ["mlx-mixed"], ["gguf-F16", "--quantize", "q8_0"]])
def test_verify_allows_for_int8_activations(arguments, bin_dir, files):
    report = lanefold(bin_dir, "verify", files / arguments[0], *arguments[1:])[0]
    assert 0.5 < report["prefill"]["device_error"] / report["rounding_error"] < 2


def test_quantize_says_so_and_shrinks_the_plan(bin_dir, files):
    whole = lanefold(bin_dir, "inspect", files / "gguf-F16")[0]
    small, messages = lanefold(bin_dir, "inspect", files / "gguf-F16", "--quantize", "q4_0")
    assert "9 matrices are quantised to Q4_0" in messages
    assert small["weights_bytes"] < 0.6 * whole["weights_bytes"]
    assert "leave out --quantize" in lanefold(bin_dir, "inspect", files / "gguf-Q8_0", "--quantize", "q4_0", code=1)[1]
    assert "choose one of Q8_0" in lanefold(bin_dir, "inspect", files / "gguf-F16", "--quantize", "q4_k", code=2)[1]


DOWN = "model.layers.0.mlp.down_proj"


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        (
            "mlx-4-64",
            {"group_size": 48},
            "embed_tokens.weight is stored as MLX affine of 4 bits in groups of 48, which no",
        ),
        ("mlx-4-64", {"mode": "nf4"}, "MLX nf4 of 4 bits"),
        ("mlx-4-64", {"bits": 8}, "scales has the shape [131, 2] where MLX8 needs [131, 1]"),
        ("mlx-4-64", {DOWN: {"bits": 6}}, f"{DOWN}.weight has 512 bits in a row"),
        ("mlx-4-64", {DOWN: False}, "but that module has scales"),
        ("mlx-mxfp4", {"mode": "affine"}, "scales is of U8 where MLX4_G32 needs F32, F16 or BF16"),
        ("fp8", {"weight_block_size": [64, 64]}, f"{DOWN}.weight is stored as FP8 in blocks of 64 by 64"),
        ("fp8", {"quant_method": "awq"}, f"{DOWN}.weight is stored as awq, which no back end runs"),
        ("fp8", {"quant_method": "modelopt"}, "is stored as F8_E4M3"),
        ("bitnet-divided", {"linear_class": "other"}, "knows only bitlinear, autobitlinear"),
        ("bitnet-divided", {"use_rms_norm": True}, "use_rms_norm is true"),
        ("bitnet-masters", {"modules_to_not_convert": ["lm_head", "k_proj"]}, "convert both or neither"),
        ("ternary-llama", {"linear_class": "autobitlinear"}, "multiplies its bias too"),
    ],
)
def test_settings_that_do_not_fit_are_refused(name, changes, words, bin_dir, files, tmp_path):
    folder = shutil.copytree(files / name, tmp_path / name)
    config = json.loads((folder / "config.json").read_text())
    config["quantization" if "quantization" in config else "quantization_config"] |= changes
    (folder / "config.json").write_text(json.dumps(config))
    assert words in lanefold(bin_dir, "inspect", folder, code=1)[1]
