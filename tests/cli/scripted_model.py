"""A tiny llama whose next token depends on the last one alone, so that a test can choose the reply."""

import json

import numpy as np
from safetensors.numpy import save_file

END = 256  # ids below it are bytes
WIDTH = 320
LOOP = "~"  # is followed by itself for ever
BROKEN = "[NaN]"  # a speaker's logits are not numbers once it has read this
CONTROLS = "\x1b\x07\x9b"  # what follows "!"
SCRIPT = [[*b"ok", END], [*(LOOP * 2).encode()], [*b"!", *CONTROLS.encode(), END]]  # all else is followed by "o"
TEMPLATE = "{% for m in messages %}{% if m.role != 'assistant' %}[{{ m.role }}]{% endif %}{{ m.content }}{% endfor %}"


def weights(bias, script=SCRIPT, size=END + 1):
    following = np.full(size, script[0][0])
    for chain in script:
        following[chain[:-1]] = chain[1:]
    head = np.zeros((size, WIDTH))
    head[following, np.arange(size)] = 0.5  # the norm makes that a logit of 0.5 * sqrt(WIDTH), near 9
    tensors = {
        "model.embed_tokens.weight": np.eye(size, WIDTH),
        "model.norm.weight": np.ones(WIDTH),
        "lm_head.weight": head,
        "model.layers.0.mlp.gate_proj.bias": np.zeros(64),
        "model.layers.0.mlp.up_proj.bias": np.zeros(64),
        "model.layers.0.mlp.down_proj.bias": np.full(WIDTH, bias),
    }
    for name in ["input_layernorm", "post_attention_layernorm"]:
        tensors[f"model.layers.0.{name}.weight"] = np.ones(WIDTH)
    for name in ["self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up"]:
        tensors[f"model.layers.0.{name}_proj.weight"] = np.zeros((64, WIDTH))
    for name in ["self_attn.o", "mlp.down"]:
        tensors[f"model.layers.0.{name}_proj.weight"] = np.zeros((WIDTH, 64))
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def tokenizer():
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(END)} | {"<end>": END}
    return {
        "added_tokens": [{"id": END, "content": "<end>", "special": True, "normalized": False}],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    }


def write_model(folder, template=TEMPLATE, generation=None, bias=0.0, **changes):
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "head_dim": 64,
        "mlp_bias": True,
        "vocab_size": END + 1,
        "max_position_embeddings": 32768,
        "eos_token_id": END,
    }
    files = {
        "config.json": config | changes,
        "generation_config.json": generation or {},
        "tokenizer.json": tokenizer(),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    save_file(weights(bias), folder / "model.safetensors")
    return folder


def write_speaker(folder, pieces, template=TEMPLATE, special=()):
    """Its reply is `pieces`, each a byte or a text that becomes one token. None may come twice."""
    assert len(set(pieces)) == len(pieces)
    texts = dict.fromkeys([*(piece for piece in pieces if isinstance(piece, str)), *special])
    ids = {text: END + 1 + index for index, text in enumerate(texts)}
    size = END + 1 + len(ids)
    write_model(folder, template, vocab_size=size)
    described = tokenizer()
    described["model"]["vocab"] |= ids
    described["added_tokens"] += [described["added_tokens"][0] | {"id": ids[text], "content": text} for text in special]
    (folder / "tokenizer.json").write_text(json.dumps(described))
    tensors = weights(0.0, [[*(ids.get(piece, piece) for piece in pieces), END]], size)
    if BROKEN in ids:
        tensors["model.embed_tokens.weight"][ids[BROKEN]] = np.nan
    save_file(tensors, folder / "model.safetensors")
    return folder
