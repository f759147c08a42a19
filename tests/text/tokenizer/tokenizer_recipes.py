"""Small tokenizers, trained on the spot, in the pipeline and with the settings of each family."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenizer_texts import random_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n]*|{SPACES}"
QWEN2 = LLAMA3.replace("{1,3}", "")
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}[\r\n/]*|{SPACES}"
O200K = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}|{SYMBOLS}[\r\n/]*|{SPACES}"
)
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


@functools.cache
def train(byte_level: bool) -> tuple[list[str], list[tuple[str, str]]]:
    """Trains on uncut text, so that merges cross the edges of words and a wrong cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
    alphabet = pre.ByteLevel.alphabet() if byte_level else []
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
    corpus = [text.replace("<0x41>", "") for text in random_texts(0, 4000, strangers=0)]
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [(left, right) for left, right in model["merges"]]


def special(*contents: str, **flags: bool) -> list[AddedToken]:
    return [AddedToken(content, **{"special": True, "normalized": False, **flags}) for content in contents]


def plain(*contents: str, **flags: bool) -> list[AddedToken]:
    return special(*contents, special=False, **flags)


def words(pattern: str, behavior: str = "isolated", invert: bool = False) -> Any:
    split = pre.Split(Regex(pattern), behavior, invert)
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


@dataclass(frozen=True)
class Recipe:
    model_type: str = "llama"
    config: dict[str, Any] = field(default_factory=dict)  # tokenizer_config.json
    byte_level: bool = True
    bpe: dict[str, Any] = field(default_factory=dict)
    first_tokens: Sequence[str] = ()  # of the vocabulary
    added: Sequence[AddedToken] = ()
    normalizer: Any = None
    pre_tokenizer: Any = None
    template: str | None = None
    decoder: Any = None  # ByteLevel unless given
    older_merges: bool = False  # "a b", not ["a", "b"]
    lists_added_tokens: bool = True  # in tokenizer_config.json too, as transformers 4 did
    other_files: dict[str, Any] = field(default_factory=dict)

    def configured(self, **settings: Any) -> "Recipe":
        return replace(self, config=self.config | settings)

    def build(self) -> Tokenizer:
        tokens, merges = train(self.byte_level)
        vocabulary = {token: index for index, token in enumerate(dict.fromkeys([*self.first_tokens, *tokens]))}
        if self.bpe.get("ignore_merges"):
            merges = merges[::2]  # leaves tokens that only a whole word reaches
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, **self.bpe))
        tokenizer.normalizer = self.normalizer
        tokenizer.pre_tokenizer = self.pre_tokenizer
        tokenizer.decoder = self.decoder or decoders.ByteLevel()
        tokenizer.add_tokens(list(self.added))
        if self.template:
            ids = [(name, tokenizer.token_to_id(name)) for name in self.template.split() if name != "$A"]
            step = processors.TemplateProcessing(single=self.template, special_tokens=ids)
            tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), step]) if self.byte_level else step
        return tokenizer

    def write(self, folder: Path) -> Path:
        document = json.loads(self.build().to_str())
        if self.older_merges:
            document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
        config = dict(self.config)
        if self.lists_added_tokens:
            config["added_tokens_decoder"] = {
                token["id"]: {key: value for key, value in token.items() if key != "id"}
                for token in document["added_tokens"]
            }
        files = {
            "tokenizer.json": document,
            "tokenizer_config.json": config,
            "config.json": {"model_type": self.model_type},
        }
        for name, contents in (files | self.other_files).items():
            (folder / name).write_text(json.dumps(contents))
        return folder


PIECES = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]

llama2 = Recipe(
    config={"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": True, "bos_token": "<s>"},
    byte_level=False,
    bpe={"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
    first_tokens=["<unk>", "<s>", "</s>", *BYTE_TOKENS],
    added=special("<unk>", "<s>", "</s>"),
    normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
    template="<s> $A",
    decoder=decoders.Sequence([*PIECES, decoders.Strip(" ", 1, 0)]),
    older_merges=True,
)
mistral = replace(
    llama2, model_type="mistral", normalizer=None, pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)
).configured(eos_token="</s>")
llama3 = Recipe(
    config={"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"},
    bpe={"ignore_merges": True},
    added=special("<|begin_of_text|>", "<|start_header_id|>", "<|eot_id|>"),
    pre_tokenizer=words(LLAMA3),
    template="<|begin_of_text|> $A",
)
qwen2 = Recipe(
    model_type="qwen2",
    config={"tokenizer_class": "Qwen2Tokenizer", "bos_token": None, "eos_token": "<|im_end|>", "unk_token": None},
    added=special("<|endoftext|>", "<|im_start|>", "<|im_end|>") + plain("<tool_call>", "<think>"),
    normalizer=normalizers.NFC(),
    pre_tokenizer=words(QWEN2),
    older_merges=True,
)
phi4 = Recipe(
    model_type="phi3",
    config={"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>"},
    added=special("<|endoftext|>", "<|im_start|>", "<|im_end|>", lstrip=True, rstrip=True),
    pre_tokenizer=words(LLAMA3, "removed", invert=True),
)
gemma_plain = [*(f"<unused{n}>" for n in range(6000)), *(c * n for c in "\n\t▁" for n in range(1 + (c == "▁"), 32))]
gemma3 = replace(
    llama2,
    model_type="gemma3_text",
    config={"tokenizer_class": "GemmaTokenizer", "extra_special_tokens": {"image_token": "<image_soft_token>"}},
    first_tokens=["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *gemma_plain, *BYTE_TOKENS],
    added=special("<pad>", "<eos>", "<bos>", "<unk>", "<image_soft_token>") + plain("<mask>", *gemma_plain),
    normalizer=normalizers.Replace(" ", "▁"),
    pre_tokenizer=pre.Split(" ", "merged_with_previous"),
    template="<bos> $A",
    decoder=decoders.Sequence(PIECES),
    older_merges=False,
)

FAMILIES = {
    "llama2": llama2,
    "llama3": llama3,
    "mistral": mistral,
    "tekken": replace(
        llama3,
        model_type="mistral",
        config={"tokenizer_class": "LlamaTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"},
        first_tokens=["<unk>", "<s>", "</s>", "[INST]"],
        added=special("<unk>", "<s>", "</s>", "[INST]"),
        pre_tokenizer=words(TEKKEN),
        template="<s> $A",
    ),
    "qwen2": qwen2,
    "qwen3": replace(qwen2, model_type="qwen3", older_merges=False, lists_added_tokens=False),
    "phi3": replace(
        llama2,
        model_type="phi3",
        added=special("<unk>", "<s>", "<|endoftext|>")
        + plain("</s>", rstrip=True)
        + special("<|user|>", "<|end|>", rstrip=True),
        template="$A",
    ).configured(eos_token="<|endoftext|>", add_bos_token=False),
    "phi4": phi4,
    "phi4-mini": replace(phi4, pre_tokenizer=words(O200K, "removed", invert=True)),
    "gemma3": gemma3,
}

flagged = [
    *plain("fox", single_word=True),
    *plain("<l>", lstrip=True),
    *plain("<r>", rstrip=True),
    *plain("e\u0301x", "if x", normalized=True),
    *plain("<a>", "<a>b", "\n\n"),
    *special("<n>", normalized=True),
]
older_files = {
    "special_tokens_map.json": {"eos_token": {"content": "<e>", "lstrip": True}, "additional_special_tokens": ["<x>"]},
    "added_tokens.json": {"<old>": 9000},
}

SETTINGS = {
    "legacy": llama2.configured(legacy=True),
    "no-prefix-space": llama2.configured(add_prefix_space=False),
    "add-bos-false": llama2.configured(add_bos_token=False, add_eos_token=True),
    "add-bos-without-template": replace(llama2, template=None),
    "bos-and-eos": replace(llama2, template="<s> $A </s>"),
    "gpt2-prefix-space": replace(phi4, model_type="gpt2").configured(add_prefix_space=True),
    "qwen2-overrules": replace(phi4, model_type="qwen2").configured(add_prefix_space=True),
    "class-by-model-type": replace(llama2, model_type="gemma3_text", config={}),
    "new-special-tokens": llama3.configured(pad_token="<p>", additional_special_tokens=["<q>"], video_token="<v>"),
    "named-plain-token": replace(llama3, added=[*llama3.added, *plain("<p>")]).configured(pad_token="<p>"),
    "config-flags-win": replace(llama3, lists_added_tokens=False).configured(
        added_tokens_decoder={"3002": {"content": "<|eot_id|>", "rstrip": True, "special": True}}
    ),
    "older-files": replace(llama2, lists_added_tokens=False, other_files=older_files),
    "flags-nfc": replace(llama3, added=[*llama3.added, *flagged], normalizer=normalizers.NFC()),
    "flags-prepend": replace(llama2, model_type="mistral", added=[*llama2.added, *flagged]),
    "flags-metaspace": replace(mistral, added=[*llama2.added, *flagged]),
}

BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]

STEPS = {
    **{
        f"split-{behavior}-{invert}": replace(llama3, pre_tokenizer=words(r"\s|-+|(?=q)", behavior, invert))
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
    **{
        f"metaspace-{scheme}": replace(
            mistral,
            pre_tokenizer=pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme=scheme)]),
            decoder=decoders.Metaspace(prepend_scheme=scheme),
        )
        for scheme in ("always", "first", "never")
    },
    **{form: replace(llama3, normalizer=getattr(normalizers, form)()) for form in ("NFD", "NFKC", "NFKD")},
    "replace-regex": replace(llama3, normalizer=normalizers.Replace(Regex(r" {2,}|\s+$"), " ")),
    "digits": replace(llama3, pre_tokenizer=pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel()])),
    "punctuation": replace(
        llama3, pre_tokenizer=pre.Sequence([pre.Punctuation("contiguous"), pre.ByteLevel(False), pre.Digits()])
    ),
    "fused-unknown": replace(mistral, bpe={"unk_token": "<unk>", "fuse_unk": True}),
    "unfused-unknown": replace(mistral, bpe={"unk_token": "<unk>"}),
    "some-byte-tokens": replace(mistral, first_tokens=["<unk>", "<s>", "</s>", *BYTE_TOKENS[:0xE1]]),
}

RECIPES = FAMILIES | SETTINGS | STEPS
