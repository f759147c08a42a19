"""Tiny seeded models that take a byte for a token, so that a server can run them."""

import json

from sparse_cases import case, gpt_oss, granite, qwen3_5
from tiny_checkpoints import F16, decoder, write_checkpoint

from cli.scripted_model import END, TEMPLATE, tokenizer

BYTES = {"vocab_size": END + 1, "eos_token_id": END}
CONFIGS = {
    "dense": decoder("llama"),
    "windowed": gpt_oss(),
    "mamba": granite(),
    "delta": qwen3_5("qwen3_5_text"),
}


def write_tiny(folder, config):
    write_checkpoint(case(config | BYTES, F16), folder)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
