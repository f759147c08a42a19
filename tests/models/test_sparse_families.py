"""The families with experts or recurrent layers against transformers, from safetensors, MLX and GGUF.

To match is as in test_families.py. clear_routing.py says how the tokens are chosen.
"""

import json
import shutil
import subprocess

import llama_converter
import pytest
import torch
from logits import Checkpoint, Run
from safetensors.torch import load_file
from sparse_cases import CASES
from sparse_files import LONG, LONG_CHUNKS, RECIPES, SHORT_CHUNKS, kept_files
from tiny_checkpoints import edit_tensors

CONVERTED = [name for name, recipe in RECIPES.items() if recipe.converted]
PACKED = [name for name, recipe in RECIPES.items() if recipe.pack]
COPIES = {"mlx": "-mlx", "gguf": ".gguf"}
# sim is slow, so it runs one case of each family, and a few quantised ones.
SIMULATED = ["mixtral-stacked", "qwen3-moe", "gpt-oss", "glm4-moe-groups", "gemma4-sharing", "gemma4-experts", "mamba2"]
SIMULATED += ["granite", "nemotron", "qwen3.5-moe", "fp8-stacked", "nvfp4", "even-gpt-oss", "even-qwen3.5-moe"]


@pytest.fixture(scope="session")
def files(bin_dir):
    return kept_files(bin_dir.parent / "test-files" / "sparse")


@pytest.fixture(scope="session")
def run(bin_dir, files, tmp_path_factory):
    """Runs each path over the tokens of the recipe that it comes from, and gives its logits."""

    def run_paths(device, recipes, chunks=None, disable=""):
        tokens = {path: load_file(files / f"{name}.logits")["tokens"].tolist() for path, name in recipes.items()}
        chunks = chunks or (LONG_CHUNKS if len(next(iter(tokens.values()))) == LONG else SHORT_CHUNKS)
        done = Run(bin_dir, device, list(recipes), tmp_path_factory.mktemp("logits"), disable, tokens, chunks)
        assert done.exit_code == 0, done.messages
        return {path: done.logits(path.name) for path in recipes}

    return run_paths


def error_ratio(files, name, logits, device):
    expected = load_file(files / f"{name}.logits")
    rounded = expected["int8" if device == "cpu" and "int8" in expected else "rounded"]
    return Checkpoint(files / name, expected["exact"], rounded).error_ratio(logits)


@pytest.fixture
def check(files, run, subtests):
    def check_names(device, names, suffix="", disable=""):
        recipes = {files / f"{name}{suffix}": name for name in names if name in SIMULATED or "sim" not in device}
        for path, logits in run(device, recipes, disable=disable).items():
            with subtests.test(path.name):
                assert error_ratio(files, recipes[path], logits, device) <= 2

    return check_names


@pytest.fixture(params=["plain", "packed", "mlx", "gguf"])
def kind(request, files):
    """The names and the suffix of one kind of file."""
    if request.param == "gguf" and not all((files / f"{name}.gguf").exists() for name in CONVERTED):
        if not llama_converter.SOURCE.name:
            pytest.skip(llama_converter.ABSENT)
        llama_converter.convert([files / name for name in CONVERTED], "Q4_0")
    return {"plain": CASES, "packed": PACKED}.get(request.param, CONVERTED), COPIES.get(request.param, "")


def test_reference_matches_transformers(kind, check):
    check("reference", *kind)


def test_device_matches_transformers(device, kind, check):
    check(device, *kind)


def test_expansions_match_transformers(device, check):
    check(device, ["gemma4-experts", "granite"], disable="fused_moe,ssm_update,fused_rope_qk_append")


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_a_hybrid_matches_at_each_amd_wave_width(target, check, bin_dir):
    if not (bin_dir.parent / f"lib/lanefold/liblanefold-sim-{target}.so").exists():
        pytest.skip(f"sim:{target} was not built")
    check(f"sim:{target}", ["granite", "qwen3.5-moe"])


def test_chunking_changes_no_bit(device, files, run):
    recipes = {files / name: name for name in ["even-gpt-oss", "even-granite", "even-qwen3.5-moe"]}
    torch.testing.assert_close(run(device, recipes, [1, 1, 2, 33, 1, 18]), run(device, recipes, [56]), rtol=0, atol=0)


def spoilt(files, folder, name, key, value):
    """A copy with a config key changed, or a tensor filled with a number, removed (None) or put through a function."""
    shutil.copytree(files / name, folder)
    config = json.loads((folder / "config.json").read_text())
    if "." not in key:
        config.get("text_config", config)[key] = value
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def edit(tensors):
        tensor = tensors.pop(key)
        if value is not None:
            tensors[key] = value(tensor) if callable(value) else torch.full_like(tensor, value)
        return tensors

    edit_tensors(folder, edit)
    return folder


FAULTS = [
    ("mixtral", "model.layers.1.block_sparse_moe.experts.4.w2.weight", 0),
    ("qwen3-moe", "norm_topk_prob", False),
    ("gpt-oss", "model.layers.0.self_attn.sinks", 0),
    ("gpt-oss", "model.layers.1.mlp.experts.down_proj_bias", 0),
    ("gpt-oss", "swiglu_limit", 100),
    ("glm4-moe", "model.layers.1.mlp.gate.e_score_correction_bias", 0),
    ("glm4-moe", "routed_scaling_factor", 2.4),
    ("glm4-moe-groups", "topk_group", 3),
    ("gemma4-sharing", "model.language_model.layers.2.layer_scalar", 1),
    ("gemma4-sharing", "model.language_model.per_layer_projection_norm.weight", 1),
    ("gemma4-experts", "model.layers.0.router.per_expert_scale", 1),
    ("gemma4-experts", "model.layers.0.router.scale", 1),
    ("mamba2", "backbone.layers.1.mixer.A_log", 0),
    ("mamba2", "backbone.layers.1.mixer.conv1d.bias", 0),
    ("mamba2-options", "time_step_limit", None),
    ("granite", "residual_multiplier", 0.29),
    ("granite-dense-rope", "position_embedding_type", "nope"),
    ("nemotron", "backbone.layers.0.mixer.D", 1),
    ("qwen3.5-moe-text", "model.layers.0.linear_attn.dt_bias", 0),
    ("qwen3.5-moe", "model.language_model.layers.1.mlp.shared_expert_gate.weight", 0),
]


def test_a_fault_does_not_match(files, run, tmp_path, subtests):
    faults = {spoilt(files, tmp_path / f"{fault[0]} {fault[1]}", *fault): fault[0] for fault in FAULTS}
    for path, logits in run("reference", faults).items():
        with subtests.test(path.name):
            assert error_ratio(files, faults[path], logits, "reference") > 2


def inspect(bin_dir, *arguments, code=0):
    done = subprocess.run(
        [bin_dir / "lanefold", "inspect", *arguments, "--device", "cpu"], capture_output=True, text=True
    )
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


EXPERT = "model.layers.1.mlp.experts.3.up_proj.weight"
BLOCKS = "model.layers.0.mlp.experts.down_proj_blocks"


@pytest.mark.parametrize(
    ("name", "key", "value", "words"),
    [
        ("qwen3-moe", EXPERT, None, f"lacks the tensor {EXPERT}"),
        ("qwen3-moe", EXPERT, torch.Tensor.float, f"{EXPERT} has 40 rows of f32"),
        ("qwen3-moe", EXPERT, lambda tensor: tensor[:32], f"{EXPERT} with the shape [32, 72] where [40, 72] is needed"),
        ("qwen3-moe", "num_experts", 6, "mlp.gate.weight with the shape [7, 72] where [6, 72] is needed"),
        ("qwen3-moe", "num_experts", 5000, "num_experts is 5000, but must be a whole number from 1 to 4096"),
        ("qwen3-moe", "num_experts_per_tok", 8, "num_experts_per_tok is 8, but must be a whole number from 1 to 7"),
        ("mixtral-stacked", "intermediate_size", 48, "gate_up_proj with the shape [5, 80, 72] where [5, 96, 72] is"),
        ("mixtral-stacked", "model.layers.0.mlp.experts.down_proj", lambda bank: bank[:4], "[4, 72, 40] where [5, 72,"),
        ("even-gpt-oss", BLOCKS, lambda blocks: blocks[..., :8], f"{BLOCKS} has the shape [5, 64, 3, 8] where MXFP4"),
        (
            "even-gpt-oss",
            BLOCKS,
            lambda blocks: blocks[:4],
            "scales has the shape [5, 64, 3] where MXFP4 needs [4, 64,",
        ),
        ("glm4-moe-groups", "n_group", 5, "n_group is 5, which does not divide the 12 experts"),
        ("glm4-moe-groups", "num_experts_per_tok", 9, "topk_group is 2, which leaves fewer than the 9 experts"),
        ("gemma4-sharing", "num_kv_shared_layers", 3, "which leaves layer 1 no cache of its kind"),
        ("gemma4-sharing", "use_bidirectional_attention", "all", 'use_bidirectional_attention is "all"'),
        ("gemma4-experts", "per_layer_config", {"1": {"sliding_window": 4}}, "per_layer_config.1 is"),
        ("mamba2", "state_size", 16, "in_proj.weight with the shape [334, 72] where [326, 72] is needed"),
        ("mamba2", "n_groups", 4, "n_groups is 4, which does not divide the 6 heads"),
        ("mamba2", "conv_kernel", 9, "conv_kernel is 9, but must be a whole number from 1 to 8"),
        ("mamba2", "hidden_act", "relu", 'hidden_act is "relu"'),
        ("mamba2", "time_step_limit", [1, 0], "time_step_limit is [1,0]"),
        ("granite", "layer_types", ["mamba", "conv"], "with conv for layer 1"),
        ("nemotron", "hybrid_override_pattern", "M-X-", "in which layer 2 is none of"),
        ("nemotron", "hybrid_override_pattern", "M-*", "which has 3 layers, but must have num_hidden_layers"),
        ("nemotron-latent", "layers_block_type", ["mamba", "rwkv"], "in which layer 1 is none of"),
        ("qwen3.5", "layer_types", ["full_attention"] * 2, "lacks the tensor model.layers.0.self_attn.q_proj.weight"),
    ],
)
def test_bad_input_is_refused_by_name(name, key, value, words, files, bin_dir, tmp_path):
    assert words in inspect(bin_dir, spoilt(files, tmp_path / name, name, key, value), code=1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("glm4-moe", "multi-token prediction head is not loaded"),
        ("nemotron", "multi-token prediction layers are not loaded"),
        ("qwen3.5", "multi-token prediction head is not loaded"),
        ("qwen3.5", "vision tower is not loaded"),
        ("gemma4-sharing", "vision tower is not loaded"),
        ("mamba2-options", "inner norm spans all its groups"),
    ],
)
def test_what_is_left_out_or_in_doubt_is_noted(name, words, files, bin_dir):
    assert words in inspect(bin_dir, files / name)


@pytest.mark.parametrize(("name", "count"), [("even-qwen3-moe", 52), ("even-gemma4-experts", 31)])
def test_quantize_rounds_each_expert_and_no_router(name, count, files, bin_dir):
    assert f"{count} matrices are quantised to Q4_0" in inspect(bin_dir, files / name, "--quantize", "q4_0")
    command = [bin_dir / "lanefold", "verify", files / name, "--quantize", "q4_0", "--device", "cpu"]
    subprocess.run(command, check=True, capture_output=True)
