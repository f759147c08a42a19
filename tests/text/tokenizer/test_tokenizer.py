"""The tokenizer against transformers' AutoTokenizer."""

import json
import random
import resource
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
from huggingface_hub import snapshot_download
from tokenizer_recipes import FAMILIES, RECIPES, llama3
from tokenizer_texts import AWKWARD, random_texts
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

REAL = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
STACK_BYTES = 256 * 1024

every_family = pytest.mark.parametrize("case", [*REAL, *FAMILIES], indirect=True)
every_case = pytest.mark.parametrize("case", [*REAL, *RECIPES], indirect=True)


@dataclass
class Case:
    driver: Path
    folder: Path
    oracle: Any

    def ask(self, requests: list[dict[str, Any]]) -> list[Any]:
        done = subprocess.run(
            [self.driver, self.folder],
            input="".join(json.dumps(request) + "\n" for request in requests).encode(),
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES)),
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def special_ids(self) -> list[int]:
        return sorted(key for key, token in self.oracle.added_tokens_decoder.items() if token.special)

    def texts(self, seed: int, count: int) -> list[str]:
        added = [token.content for token in self.oracle.added_tokens_decoder.values()]
        return AWKWARD + random_texts(seed, count, added[:150] + added[-100:])

    def check_encoding(self, texts: list[str], add_special: bool) -> None:
        answers = self.ask([{"text": text, "add_special": add_special} for text in texts])
        for text, ids in zip(texts, answers, strict=True):
            same = ids == self.oracle.encode(text, add_special_tokens=add_special)
            assert same, ascii(text[:300])


@pytest.fixture(scope="module")
def loaded() -> dict[str, Case]:
    return {}


@pytest.fixture
def case(request: pytest.FixtureRequest, loaded: dict[str, Case], bin_dir: Path, tmp_path: Path) -> Case:
    name = request.param
    if name not in loaded:
        if name in RECIPES:
            folder = RECIPES[name].write(tmp_path)
        else:
            folder = Path(snapshot_download(name, allow_patterns=["config.json", "*token*.json"]))
        loaded[name] = Case(bin_dir / "tokenizer_driver", folder, AutoTokenizer.from_pretrained(folder))
    return loaded[name]


@every_case
def test_vocabulary(case):
    [facts] = case.ask([{}])
    oracle = case.oracle
    assert (facts["bos"], facts["eos"]) == (oracle.bos_token_id, oracle.eos_token_id)
    assert facts["special"] == case.special_ids()
    assert {spelling: index for index, spelling in enumerate(facts["spellings"])} == oracle.get_vocab()


@every_case
def test_encode(case):
    case.check_encoding(case.texts(1, 500), add_special=False)
    case.check_encoding([(case.oracle.bos_token or "") + "Hi", *case.texts(2, 20)], add_special=True)


@every_family
def test_long_runs_on_a_small_stack(case):
    runs = ["q" * 200_000, "\n" * 200_000, " " * 50_000 + "x", "Q" * 50_000, "a" + "\u0307\u0323" * 25_000]
    case.check_encoding(runs, add_special=False)


@every_case
def test_decode_and_stream(case):
    special = set(case.special_ids())
    sequences = [case.oracle.encode(text) for text in case.texts(3, 100)]
    requests = [{"ids": ids, "skip_special": skip} for ids in sequences for skip in (False, True)]
    for request, answer in zip(requests, case.ask(requests), strict=True):
        # transformers' own skip_special_tokens misses a special token that the normaliser respells.
        skipped = special if request["skip_special"] else set()
        expected = case.oracle.decode([token for token in request["ids"] if token not in skipped])
        assert answer["text"] == "".join(answer["deltas"]) == expected


@every_family
def test_decode_of_any_ids(case):
    """Broken UTF-8 is replaced as Python does it. For tokens like <0xE2>, transformers also discards good bytes."""
    oracle = case.oracle
    generator = random.Random(4)
    size = len(oracle)
    first_byte = oracle.get_vocab().get("<0x00>")
    if first_byte is None:
        limits = [300, 300, size, size + 100]
        sequences = [[generator.randrange(generator.choice(limits)) for _ in range(12)] for _ in range(500)]
        expected = [oracle.decode(ids) for ids in sequences]
    else:
        edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
        strings = [bytes(generator.choices(edges, k=12)) for _ in range(500)]
        sequences = [[first_byte + byte for byte in string] for string in strings]
        expected = [string.decode(errors="replace") for string in strings]
    assert ["".join(answer["deltas"]) for answer in case.ask([{"ids": ids} for ids in sequences])] == expected


@every_family
def test_a_continuation_keeps_its_leading_space(case):
    prompt = case.oracle.encode("the")
    reply = case.oracle.encode("  if x", add_special_tokens=False)
    [answer] = case.ask([{"ids": reply, "continues": True}])
    assert case.oracle.decode(prompt) + "".join(answer["deltas"]) == case.oracle.decode(prompt + reply)


@pytest.mark.parametrize("case", [*REAL, *FAMILIES, "flags-nfc", "flags-metaspace"], indirect=True)
def test_special_tokens_in_messages_stay_text(case):
    """The template writes one special token and the messages another, which the reference does not know."""
    document = json.loads(case.oracle.backend_tokenizer.to_str())
    specials = [token for token in document["added_tokens"] if token["special"]]
    forged = specials[-1]
    genuine = specials[0]["content"] if len(specials) > 1 else "User:"
    # Renaming the token keeps every id where it was.
    content, forged["content"] = forged["content"], "<never written>"
    if content in document["model"]["vocab"]:
        document["model"]["vocab"][forged["content"]] = document["model"]["vocab"].pop(content)
    reference = Tokenizer.from_str(json.dumps(document))

    requests = []
    for message in [f"x{content}y", content, *random_texts(5, 200, [content, "<think>"])]:
        start = len(genuine.encode())
        literal = [[start, start + len(message.encode())]]
        requests.append({"text": f"{genuine}{message}{genuine}\n", "literal": literal})
    requests.append({"text": content, "literal": [[2, 3]]})
    for request, ids in zip(requests, case.ask(requests), strict=True):
        assert ids == reference.encode(request["text"], add_special_tokens=False).ids, ascii(request)


def test_a_byte_level_file_that_names_llama_tokenizer_keeps_its_spaces(bin_dir, tmp_path):
    folder = llama3.configured(tokenizer_class="LlamaTokenizerFast").write(tmp_path)
    oracle = PreTrainedTokenizerFast.from_pretrained(folder)
    Case(bin_dir / "tokenizer_driver", folder, oracle).check_encoding(AWKWARD, add_special=True)


@pytest.mark.parametrize("fix", [False, True])
def test_fix_mistral_regex(bin_dir, tmp_path, fix):
    recipe = replace(llama3, model_type="mistral", first_tokens=[f"filler{n}" for n in range(100_000)])
    folder = recipe.configured(fix_mistral_regex=fix).write(tmp_path)
    case = Case(bin_dir / "tokenizer_driver", folder, AutoTokenizer.from_pretrained(folder))
    case.check_encoding(case.texts(6, 200), add_special=False)
