"""Writes the checkpoints of sparse_cases.py, their quantised copies, and transformers' logits for them.

As in quantized_checkpoints.py, they are kept, and made again only when these sources change.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import packed_files
import sparse_cases
import tiny_checkpoints as tiny
import torch
from clear_routing import Forward, clear_tokens
from quantized_checkpoints import replace_values, rounded_to_int8, vendor
from safetensors.torch import load_file, save_file
from sparse_cases import EVEN_MLPS, case, qwen3_moe
from tiny_checkpoints import F16, F32, Case

# Steps that start and end inside pages and spans, and then at least 32 of one token.
LONG, LONG_CHUNKS = 176, [37, 1, 5, 100]
SHORT, SHORT_CHUNKS = 56, [19, 4]


@dataclass(frozen=True)
class Recipe:
    case: Case
    tokens: int = SHORT
    # Makes the checkpoint in the second folder out of that in the first, and turns the first into its reference.
    pack: Callable[[Case, Path, Path], None] | None = None
    int8: bool = True  # whether the CPU rounds the inputs of its linears, or of its copies', to int8
    converted: bool = False  # it has an MLX copy, and may have a GGUF one


def on_grid(plain: Case) -> Case:
    """Each 32 weights of a row are twice the numbers from -8 to 7, times a power of two.

    Q4_0 and MLX's 4 and 8 bits hold that exactly, so one run of transformers is the reference for every copy.
    """

    def tune(name: str, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dim() == 1 or tensor.shape[-1] % 32 != 0 or name.endswith("bias"):
            return plain.tune(name, tensor)
        codes = tensor.unflatten(-1, (-1, 32)).argsort().flatten(-2) % 16 - 8
        return codes * torch.exp2((tensor.std() / 4.6).log2().round())

    return replace(plain, tune=tune)


def write_stored(folder: Path, config: dict[str, Any], tensors: tiny.Tensors) -> None:
    packed_files.write_packed(folder, config, tensors, None)


def pack_mxfp4(plain: Case, source: Path, folder: Path) -> None:
    """As gpt-oss is published, with random codes. transformers says what they stand for."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    tensors, values = load_file(source / "model.safetensors"), {}
    generator = torch.Generator().manual_seed(0)
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, outputs = tensors.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), generator=generator, dtype=torch.uint8)
        scales = torch.randint(121, 124, blocks.shape[:3], generator=generator, dtype=torch.uint8)
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        values[name] = convert_moe_packed_tensors(blocks, scales, dtype=F32)
    config = json.loads((source / "config.json").read_text())
    write_stored(folder, config | {"quantization_config": {"quant_method": "mxfp4"}}, tensors)
    replace_values(source, values)


FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def pack_stacked_fp8(plain: Case, source: Path, folder: Path) -> None:
    tensors, values = load_file(source / "model.safetensors"), {}
    for name in [name for name in tensors if name.endswith("_proj")]:
        stored, each = zip(*map(packed_files.pack_fp8, tensors[name].float()), strict=True)
        tensors[name] = torch.stack([members["weight"] for members in stored])
        tensors[f"{name}_scale_inv"] = torch.stack([members["weight_scale_inv"] for members in stored])
        values[name] = torch.stack(each)
    write_stored(folder, plain.config | {"quantization_config": FP8}, tensors)
    replace_values(source, values)


WIDE = qwen3_moe(num_hidden_layers=1, **EVEN_MLPS | {"hidden_size": 160, "moe_intermediate_size": 96})
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}

RECIPES = {name: Recipe(plain, LONG, int8=False) for name, plain in sparse_cases.CASES.items()} | {
    "fp8": Recipe(case(WIDE, F16), pack=vendor(FP8, packed_files.pack_fp8), int8=False),
    "fp8-stacked": Recipe(case(WIDE, F16, stacked=True), pack=pack_stacked_fp8, int8=False),
    "nvfp4": Recipe(case(WIDE, F16), pack=vendor(MODELOPT, packed_files.pack_nvfp4)),
    **{
        f"even-{name}": Recipe(
            on_grid(case(config, F32, stacked=name == "qwen3.5-moe")),
            pack=pack_mxfp4 if name == "gpt-oss" else None,
            converted=True,
        )
        for name, config in sparse_cases.CONVERTED.items()
    },
}


class Int8Inputs(torch.overrides.TorchFunctionMode):
    """Rounds the input of each linear, the experts' too, but not those as narrow as a router."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_linear = func is torch.nn.functional.linear and len(args[1]) > 8
        if is_linear or (func in (torch.Tensor.matmul, torch.Tensor.__matmul__) and args[1].dim() == 2):
            args = (rounded_to_int8(args[0]), *args[1:])
        return func(*args, **(kwargs or {}))


def forwards(recipe: Recipe, source: Path) -> dict[str, Forward]:
    exact = tiny.load_forward(recipe.case, source, F32)
    rounded = tiny.load_forward(recipe.case, source, recipe.case.operand_type)

    def int8(tokens: list[int]) -> torch.Tensor:
        with Int8Inputs():
            return rounded(tokens)

    return {"exact": exact, "rounded": rounded} | ({"int8": int8} if recipe.int8 else {})


def write_mlx(source: Path, folder: Path) -> None:
    """What mlx_lm.convert does, short of the tokenizer."""
    from mlx_lm.utils import load_model, quantize_model, save_config, save_model

    model, config = quantize_model(*load_model(source), group_size=32, bits=4)
    save_model(folder, model)
    save_config(config, folder / "config.json")


def make(name: str, root: Path) -> None:
    recipe = RECIPES[name]
    with tempfile.TemporaryDirectory() as scratch, torch.compiler.set_stance("force_eager"):
        source = Path(scratch) / name
        tiny.write_checkpoint(recipe.case, source)
        if recipe.pack:
            recipe.pack(recipe.case, source, root / name)
        else:
            shutil.copytree(source, root / name, dirs_exist_ok=True)
        runs = forwards(recipe, source)
        tokens = clear_tokens(recipe.tokens, runs["exact"], list(runs.values())[1:])
        logits = {kind: forward(tokens) for kind, forward in runs.items()}
    if recipe.converted:
        write_mlx(root / name, root / f"{name}-mlx")
    save_file(logits | {"tokens": torch.tensor(tokens)}, root / f"{name}.logits")


def kept_files(root: Path) -> Path:
    """A folder that holds each recipe's checkpoint as NAME, its logits as NAME.logits, and perhaps NAME-mlx."""
    sources = "sparse_files sparse_cases clear_routing packed_files quantized_checkpoints tiny_checkpoints"
    texts = [(Path(__file__).parent / f"{name}.py").read_text() for name in sources.split()]
    folder = root / hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
    if not folder.exists():
        shutil.rmtree(root, ignore_errors=True)
        folder.mkdir(parents=True)
    for name in RECIPES:
        if not (folder / f"{name}.logits").exists():
            make(name, folder)
    return folder
