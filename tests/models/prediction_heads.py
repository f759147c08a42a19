"""Adds transformers' multi-token prediction layer to a tiny checkpoint, under the published checkpoints' names."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from tiny_checkpoints import F32, Tensors, edit_tensors
from transformers.modeling_layers import MtpLayer

GLM_NAMES = {"mtp_block.": "", "post_norm": "shared_head.norm"}
QWEN_NAMES = {"mtp_block": "layers.0", "post_norm": "norm", "eh_proj": "fc"}
QWEN_NAMES |= {"enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}


def load_with_head(folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    """The model, and a seeded head of its last layer's kind."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
    )
    layers = model.model.layers
    head = MtpLayer(model.config, type(layers[-1]), type(model.model.norm), len(layers) - 1)
    generator = torch.Generator().manual_seed(1)
    for parameter in head.parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        drawn = 0.5 + 0.3 * noise if parameter.dim() == 1 else noise / parameter.shape[-1] ** 0.5
        parameter.data = drawn.half().to(dtype)
    return model, head


def with_experts_apart(tensors: Tensors) -> Tensors:
    for name in [name for name in tensors if ".experts." in name]:
        bank, projection = name.rsplit(".", 1)
        members = ["gate_proj", "up_proj"] if projection == "gate_up_proj" else [projection]
        for expert, matrix in enumerate(tensors.pop(name)):
            for member, rows in zip(members, matrix.chunk(len(members)), strict=True):
                tensors[f"{bank}.{expert}.{member}.weight"] = rows
    return tensors


def add_head(folder: Path) -> Path:
    config = json.loads((folder / "config.json").read_text())
    is_glm = config["model_type"] == "glm4_moe"
    holder = f"model.layers.{config['num_hidden_layers']}" if is_glm else "mtp"
    added = {}
    for name, tensor in load_with_head(folder, F32)[1].state_dict().items():
        for theirs, published in (GLM_NAMES if is_glm else QWEN_NAMES).items():
            name = name.replace(theirs, published)  # noqa: PLW2901
        added[f"{holder}.{name}"] = tensor.half()
    edit_tensors(folder, lambda tensors: tensors | with_experts_apart(added))
    count = "num_nextn_predict_layers" if is_glm else "mtp_num_hidden_layers"
    (folder / "config.json").write_text(json.dumps(config | {count: 1}))
    return folder


@torch.no_grad()
def head_logits(folder: Path, dtype: torch.dtype, tokens: list[int], first_guesses: list[int]) -> torch.Tensor:
    """After each token from the second on: the logits of the first guess, and those that follow that guess."""
    model, head = load_with_head(folder, dtype)

    def predict(ids: list[int], hidden: torch.Tensor) -> torch.Tensor:
        positions = torch.arange(1, len(ids) + 1)[None]
        embedded = model.model.embed_tokens(torch.tensor([ids]))
        mask = torch.full((len(ids), len(ids)), -torch.inf, dtype=dtype).triu(1)[None, None]
        axes = positions.expand(3, 1, -1) if model.config.model_type.startswith("qwen") else positions
        result: torch.Tensor = head(embedded, hidden, model.model.rotary_emb(embedded, axes), mask, positions, None)
        return result

    hidden = model.model(torch.tensor([tokens[:-1]]), use_cache=False).last_hidden_state
    first = predict(tokens[1:], hidden)
    rows = []
    for last, guess in enumerate(first_guesses):
        chained = torch.cat([hidden[:, : last + 1], first[:, last : last + 1]], dim=1)
        rows += [first[0, last], predict([*tokens[1 : last + 2], guess], chained)[0, -1]]
    logits: torch.Tensor = model.lm_head(torch.stack(rows))
    return logits.float()
