"""Tiny quantised checkpoints, and transformers' logits for the values that they hold.

They are kept in a folder and made again only when these sources change, so that a machine with neither `gguf` nor MLX
can use a copy of that folder.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import packed_files
import tiny_checkpoints as tiny
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_checkpoints import BF16, F16, F32, Case, Tensors, decoder

TOKENS = tiny.TOKENS[:40]


def sized(model_type: str, width: int, **changes: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": width, "num_attention_heads": 4, "num_key_value_heads": 2}
    return decoder(model_type, num_hidden_layers=1, **sizes) | changes


@dataclass(frozen=True)
class Recipe:
    case: Case  # whose dtype is that of the tensors that are not quantised
    # Makes the checkpoint in the second folder out of that in the first, and turns the first into its reference.
    write: Callable[[Case, Path, Path], None]
    int8: bool = True  # whether the CPU rounds its linears' inputs to int8 where transformers does not


def replace_values(folder: Path, values: Tensors) -> None:
    tiny.edit_tensors(folder, lambda tensors: {name: tensor.float() for name, tensor in (tensors | values).items()})


def bitnet_config(case: Case, linear_class: str, mode: str) -> dict[str, Any]:
    settings = {"quant_method": "bitnet", "linear_class": linear_class, "quantization_mode": mode}
    return case.config | {"quantization_config": settings}


@dataclass(frozen=True)
class Gguf:
    default: str
    by_module: dict[str, str] = field(default_factory=dict)
    split: int = 0  # tensors in a file
    bitnet: bool = False

    def __call__(self, case: Case, source: Path, folder: Path) -> None:
        import gguf_files

        config = transformers.AutoConfig.from_pretrained(source)
        tensors = load_file(source / "model.safetensors")
        types = {"": self.default} | self.by_module
        if self.bitnet:
            pack = packed_files.ternary_packer(divides=False)
            tensors = packed_files.write_packed(source, bitnet_config(case, "autobitlinear", "offline"), tensors, pack)
            types |= {"token_embd": "F16", "output": "F16"}
        values = gguf_files.write_gguf(folder / "model.gguf", config, tensors, types, self.split)
        if not self.bitnet:
            replace_values(source, values)


@dataclass(frozen=True)
class Mlx:
    settings: dict[str, Any]
    by_module: dict[str, Any] = field(default_factory=dict)

    def __call__(self, case: Case, source: Path, folder: Path) -> None:
        values, logits = packed_files.write_mlx(source, folder, self.settings, self.by_module, TOKENS)
        if case.config["model_type"] == "gpt2":
            values = {
                name.removeprefix("model."): v.T.contiguous() if ".h." in name else v for name, v in values.items()
            }
        replace_values(source, values)
        torch.testing.assert_close(tiny.logits_of(case, source, F32, TOKENS), logits, atol=2e-3, rtol=0)


def vendor(settings: dict[str, Any], pack: packed_files.Packer) -> Callable[[Case, Path, Path], None]:
    def write(case: Case, source: Path, folder: Path) -> None:
        config = case.config | {"quantization_config": settings}
        replace_values(source, packed_files.write_packed(folder, config, load_file(source / "model.safetensors"), pack))

    return write


def bitnet(config: dict[str, Any], linear_class: str, mode: str) -> Recipe:
    def write(case: Case, source: Path, folder: Path) -> None:
        pack = None if mode == "online" else packed_files.ternary_packer(divides=linear_class == "bitlinear")
        tensors = load_file(source / "model.safetensors")
        packed_files.write_packed(folder, bitnet_config(case, linear_class, mode), tensors, pack)
        shutil.copytree(folder, source, dirs_exist_ok=True)

    return Recipe(Case(config, F16), write, int8=False)


GGUF_TYPES = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 TQ1_0 TQ2_0".split()  # noqa: SIM905
TIED = {"tie_word_embeddings": True}
NARROW = {"head_dim": 32, "intermediate_size": 160}
BIASED = sized("llama", 64, attention_bias=True, mlp_bias=True, rope_scaling=tiny.LINEAR)
PHI3 = sized("phi3", 128, rope_scaling=tiny.longrope(12), original_max_position_embeddings=39, sliding_window=17)
GEMMA = tiny.gemma(hidden_size=96, intermediate_size=128, query_pre_attn_scalar=32, sliding_window=9)
BITNET = sized("bitnet", 256, **TIED)
K_MIX = {"token_embd": "Q6_K", "attn_k": "Q5_K", "attn_v": "Q6_K", "attn_output": "Q3_K", "ffn_down": "Q6_K"}

RECIPES = {
    **{f"gguf-{name}": Recipe(Case(sized("llama", 256, **TIED), F16), Gguf(name)) for name in GGUF_TYPES},
    "gguf-F32": Recipe(Case(BIASED, F32), Gguf("F32"), int8=False),
    "gguf-F16": Recipe(Case(sized("mistral", 64, sliding_window=None), F16), Gguf("F16"), int8=False),
    "gguf-BF16": Recipe(Case(sized("llama", 64), BF16), Gguf("BF16"), int8=False),
    "gguf-mixed-split": Recipe(Case(sized("llama", 256, rope_scaling=tiny.LLAMA3), F16), Gguf("Q4_K", K_MIX, split=5)),
    "gguf-half-plain": Recipe(Case(BIASED, F16), Gguf("Q4_0", {"attn_v": "F16", "ffn_up": "Q8_0"})),
    "gguf-qwen2": Recipe(Case(sized("qwen2", 96, rope_scaling=tiny.YARN), F16), Gguf("Q4_0")),
    "gguf-qwen3": Recipe(Case(sized("qwen3", 96, **NARROW), F16), Gguf("Q8_0")),
    "gguf-phi3": Recipe(Case(PHI3 | {"partial_rotary_factor": 0.75}, F16), Gguf("Q5_1")),
    "gguf-gemma3": Recipe(Case(GEMMA, BF16), Gguf("Q4_1")),
    "gguf-gpt2": Recipe(Case(tiny.gpt2(n_embd=96), F16), Gguf("Q5_0")),
    "gguf-bitnet-I2_S": Recipe(Case(BITNET, F16), Gguf("I2_S", bitnet=True), int8=False),
    "gguf-bitnet-TQ": Recipe(Case(BITNET, F16), Gguf("TQ2_0", {"attn_k": "TQ1_0"}, bitnet=True), int8=False),
    "gguf-llama-I2_S": Recipe(Case(sized("llama", 96), F16), Gguf("I2_S", bitnet=True), int8=False),
    **{
        f"mlx-{bits}-{group}": Recipe(
            Case(sized("llama", 128, **TIED), dtype), Mlx({"bits": bits, "group_size": group})
        )
        for bits, group, dtype in [
            (2, 32, F16),
            (3, 64, BF16),
            (4, 64, F16),
            (5, 128, F32),
            (6, 32, BF16),
            (8, 128, F16),
        ]
    },
    **{
        f"mlx-{mode}": Recipe(Case(sized("llama", 96, **TIED), BF16), Mlx({"mode": mode}), int8=mode != "mxfp8")
        for mode in ("mxfp4", "mxfp8", "nvfp4")
    },
    "mlx-mixed": Recipe(
        Case(sized("qwen3", 128, head_dim=32, tie_word_embeddings=False), BF16),
        Mlx(
            {"bits": 4},
            {"v_proj": {"bits": 6, "group_size": 32}, "down_proj": {"bits": 8, "group_size": 64}, "o_proj": False},
        ),
    ),
    "mlx-gpt2": Recipe(
        Case(tiny.gpt2(n_embd=64, n_head=2, n_ctx=300, layer_norm_epsilon=1e-5), F16, edit=tiny.as_openai_saved),
        Mlx({}),
    ),
    "modelopt": Recipe(
        Case(sized("llama", 96), BF16),
        vendor({"quant_method": "modelopt", "quant_algo": "NVFP4"}, packed_files.pack_nvfp4),
    ),
    "fp8": Recipe(
        Case(sized("qwen3", 192, **NARROW), BF16),
        vendor({"quant_method": "fp8", "weight_block_size": [128, 128]}, packed_files.pack_fp8),
        int8=False,
    ),
    "bitnet-divided": bitnet(sized("bitnet", 128, num_hidden_layers=2), "bitlinear", "offline"),
    "bitnet-multiplied": bitnet(sized("bitnet", 128, intermediate_size=224), "autobitlinear", "offline"),
    "bitnet-masters": bitnet(sized("bitnet", 128), "autobitlinear", "online"),
    "ternary-llama": bitnet(BIASED, "bitlinear", "offline"),
}


def rounded_to_int8(inputs: torch.Tensor) -> torch.Tensor:
    """The yardstick for the CPU's quantised products: groups of 32, each with a scale."""
    groups = inputs.float().unflatten(-1, (-1, 32))
    steps = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 127
    return ((groups / steps).round() * steps).flatten(-2).to(inputs.dtype)


def round_inputs_to_int8(model: torch.nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | transformers.pytorch_utils.Conv1D):
            module.register_forward_pre_hook(lambda _, inputs: rounded_to_int8(inputs[0]))


def make(name: str, folder: Path) -> None:
    recipe = RECIPES[name]
    case = recipe.case
    with tempfile.TemporaryDirectory() as scratch, torch.compiler.set_stance("force_eager"):
        source = Path(scratch) / name
        tiny.write_checkpoint(case, source)
        recipe.write(case, source, folder / name)
        logits = {"exact": tiny.logits_of(case, source, F32, TOKENS)}
        logits["rounded"] = tiny.logits_of(case, source, case.operand_type, TOKENS)
        if recipe.int8:
            logits["int8"] = tiny.logits_of(case, source, case.operand_type, TOKENS, round_inputs_to_int8)
    save_file(logits, folder / f"{name}.logits")


def kept_files(root: Path) -> Path:
    """A folder that holds each recipe's checkpoint as NAME and its logits as NAME.logits."""
    sources = ["quantized_checkpoints.py", "gguf_files.py", "packed_files.py", "tiny_checkpoints.py"]
    digest = hashlib.sha256(json.dumps([(Path(__file__).parent / name).read_text() for name in sources]).encode())
    folder = root / digest.hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(root, ignore_errors=True)
    for name in RECIPES:
        if not (folder / f"{name}.logits").exists():
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir(parents=True)
            make(name, folder)
    return folder
