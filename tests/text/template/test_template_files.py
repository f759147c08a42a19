"""Which template and which special tokens a checkpoint's files give, against transformers' own loader."""

import json

import pytest
from huggingface_hub import snapshot_download
from template_cases import QUESTION, Case, ours
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer

TOOLS = [{"type": "function", "function": {"name": "f"}}]
SHOW = "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}|{{ image_token }}|{{ boi }}|{{ add_bos_token }}"
CONFIG = "tokenizer_config.json"


def named(**templates):
    return {"chat_template": [{"name": name, "template": text} for name, text in templates.items()]}


LAYOUTS: dict[str, Case] = {
    "in the config": {CONFIG: {"chat_template": "config"}},
    "only in its own file": {"chat_template.jinja": "é\r\nfile\r\n"},
    "the file before the config": {"chat_template.jinja": "file", CONFIG: named(default="a", tool_use="b")},
    "the config before the processor's": {CONFIG: {"chat_template": "a"}, "chat_template.json": {"chat_template": "b"}},
    "a named list": {CONFIG: named(rag="{% broken", tool_use="tools", default="plain")},
    "a list without a default": {CONFIG: named(tool_use="tools")},
    "a broken one for tools": {CONFIG: named(default="plain", tool_use="{% broken")},
    "named files": {"chat_template.jinja": "plain", "additional_chat_templates/tool_use.jinja": "tools"},
    "none": {CONFIG: {"chat_template": None}},
    "tokens in the config": {
        CONFIG: {
            "chat_template": SHOW,
            "bos_token": "<s>",
            "eos_token": {"__type": "AddedToken", "content": "</s>"},
            "pad_token": None,
            "image_token": "<image>",
            "extra_special_tokens": {"boi": "<boi>"},
            "add_bos_token": True,
        }
    },
    "tokens in the older map": {
        CONFIG: {"chat_template": SHOW, "bos_token": "<s>", "eos_token": "</s>"},
        "special_tokens_map.json": {"eos_token": {"content": "<end>"}, "pad_token": "<pad>"},
    },
    "the older map beside a newer config": {
        CONFIG: {"chat_template": SHOW, "eos_token": "</s>", "added_tokens_decoder": {}},
        "special_tokens_map.json": {"eos_token": "<end>"},
    },
}


def compare(bin_dir, folder, requests):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    answers = ours(bin_dir, [{"folder": str(folder), **request} for request in requests])
    for request, answer in zip(requests, answers, strict=True):
        try:
            expected = tokenizer.apply_chat_template(
                request["messages"], tools=request.get("tools"), add_generation_prompt=True, tokenize=False
            )
        except Exception:
            expected = None
        assert answer.get("text") == expected
    return answers


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(bin_dir, tmp_path, layout):
    Tokenizer(models.BPE({"a": 0}, [])).save(str(tmp_path / "tokenizer.json"))
    files = dict(LAYOUTS[layout])
    files[CONFIG] = {"tokenizer_class": "PreTrainedTokenizerFast", **files.get(CONFIG, {})}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    answers = compare(bin_dir, tmp_path, [{"messages": QUESTION, "tools": tools} for tools in (None, [], TOOLS)])
    assert any("text" in answer for answer in answers) == (layout != "none")


def test_smollm2(bin_dir):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*token*.json", "config.json"])
    turns = [{"role": "system", "content": "é"}, *QUESTION, {"role": "assistant", "content": "🦀"}, *QUESTION]
    answers = compare(bin_dir, folder, [{"messages": QUESTION}, {"messages": turns}])
    assert all("text" in answer for answer in answers)
