"""Quantised safetensors. Each function gives the values that it stored.

mlx-lm writes MLX's, and transformers packs BitNet's. ModelOpt's and FP8 are packed here, from their specifications.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from tiny_checkpoints import Tensors

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
E4M3 = torch.float8_e4m3fn

# From a matrix to the tensors of its module, by the last words of their names, and the values that those stand for.
Packer = Callable[[torch.Tensor], tuple[Tensors, torch.Tensor]]


def pack_nvfp4(weights: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
    groups = weights.reshape(len(weights), -1, 16)
    whole = weights.abs().max() / (6 * 448)
    scales = (groups.abs().amax(-1) / (6 * whole)).to(E4M3)
    steps = scales.float()[..., None]
    codes = ((groups / (steps * whole))[..., None] - E2M1).abs().argmin(-1)
    pairs = codes.reshape(len(weights), -1, 2).to(torch.uint8)
    stored = {"weight": pairs[..., 0] | pairs[..., 1] << 4, "weight_scale": scales, "weight_scale_2": whole}
    return stored | {"input_scale": torch.tensor(1.0)}, (E2M1[codes] * steps * whole).reshape(weights.shape)


def pack_fp8(weights: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
    scales = torch.tensor([[block.abs().max() / 448 for block in band.split(128, 1)] for band in weights.split(128)])
    steps = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(weights), : weights.shape[1]]
    codes = (weights / steps).to(E4M3)
    return {"weight": codes, "weight_scale_inv": scales}, codes.float() * steps


def ternary_packer(divides: bool) -> Packer:
    from transformers.integrations.bitnet import pack_weights

    def pack(weights: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
        mean = weights.abs().mean()
        codes = (weights / mean).round().clamp(-1, 1)
        scale = (1 / mean if divides else mean).bfloat16().float().reshape(1)
        stored = {"weight": pack_weights(codes.clone()), "weight_scale": scale}
        return stored, codes * (1 / scale if divides else scale)

    return pack


def write_packed(folder: Path, config: dict[str, Any], tensors: Tensors, pack: Packer | None) -> Tensors:
    """Packs the layers' linears, unless `pack` is None."""
    stored, values = dict(tensors), dict(tensors)
    for name, tensor in tensors.items():
        if pack and name.endswith("_proj.weight"):
            members, values[name] = pack(tensor.float())
            stored |= {name.removesuffix("weight") + member: value for member, value in members.items()}
    folder.mkdir(exist_ok=True)
    save_file({name: tensor.contiguous() for name, tensor in stored.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return values


def mlx_values(module: Any) -> torch.Tensor:
    import mlx.core as mx

    wide = [module[name].astype(mx.float32) for name in ("scales", "biases")] if module.mode == "affine" else None
    settings = {"group_size": module.group_size, "bits": module.bits, "mode": module.mode, "dtype": mx.float32}
    return torch.from_numpy(np.array(mx.dequantize(module.weight, *(wide or [module.scales]), **settings)))


def write_mlx(
    source: Path, folder: Path, settings: dict[str, Any], by_module: dict[str, Any], tokens: list[int]
) -> tuple[Tensors, torch.Tensor]:
    """Gives the quantised matrices by mlx-lm's names, and its logits in f32."""
    import mlx.core as mx
    from mlx_lm.utils import load_model, quantize_model, save_config, save_model

    model, config = load_model(source)
    choose = lambda path, _: by_module.get(path.split(".")[-1], True)  # noqa: E731
    model, config = quantize_model(
        model, config, quant_predicate=choose, **{"group_size": None, "bits": None} | settings
    )
    save_model(folder, model)
    save_config(config, folder / "config.json")
    values = {f"{path}.weight": mlx_values(module) for path, module in model.named_modules() if "scales" in module}
    model.set_dtype(mx.float32)
    return values, torch.from_numpy(np.array(model(mx.array([tokens]))[0].astype(mx.float32)))
