"""What llama.cpp's own source holds: its converter, and real vocabularies with the ids that it gives.

LANEFOLD_LLAMA_CPP names a checkout. Nothing in it needs to be built.
"""

import subprocess
from pathlib import Path

import pytest
from llama_converter import ABSENT, SOURCE, convert
from logits import Checkpoint, Run
from tiny_checkpoints import CASES, F32, Case, gemma, gpt2, logits_of, write_checkpoint

pytestmark = pytest.mark.skipif(not SOURCE.name, reason=ABSENT)

# Those whose settings a GGUF has keys for.
KEPT = ["llama3", "llama-linear-biases", "mistral", "qwen2-yarn", "qwen3", "phi3-long-factors", "phi3-window"]
CONVERTED = {name: Case(CASES[name].config, F32, v5=True) for name in KEPT} | {
    "gpt2": Case(gpt2(n_ctx=300), F32, v5=True),
    "gemma3": Case(gemma(num_hidden_layers=6, sliding_window_pattern=6, query_pre_attn_scalar=32), F32, v5=True),
}


def test_converted_families_match_transformers(bin_dir, tmp_path, subtests):
    for name, case in CONVERTED.items():
        write_checkpoint(case, tmp_path / name)
    folders = [tmp_path / name for name in CONVERTED]
    convert(folders)
    (tmp_path / "out").mkdir()
    run = Run(bin_dir, "cpu", [folder.with_suffix(".gguf") for folder in folders], tmp_path / "out")
    for folder, case in zip(folders, CONVERTED.values(), strict=True):
        with subtests.test(folder.name):
            expected = Checkpoint(folder, logits_of(case, folder, F32), logits_of(case, folder, case.operand_type))
            assert expected.error_ratio(run.logits(f"{folder.name}.gguf")) <= 2


VOCABULARIES = (
    "llama-spm llama-bpe phi-3 qwen2 qwen35 gpt-2 starcoder refact command-r mpt falcon deepseek-coder gemma-4"
)


@pytest.mark.parametrize("name", VOCABULARIES.split())
def test_vocabularies_give_llama_cpps_ids(name, bin_dir):
    path = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    separator = b"\n__ggml_vocab_test__\n"
    texts = Path(f"{path}.inp").read_bytes().removesuffix(separator).split(separator)
    expected = [list(map(int, line.split())) for line in Path(f"{path}.out").read_text().splitlines()]

    def ids(text):
        command = [bin_dir / "lanefold", "tokenize", path, "-f", "-"]
        return list(map(int, subprocess.run(command, input=text, capture_output=True, check=True).stdout.split()))

    bos = ids(b"")  # their lists leave it out
    assert len(texts) > 40
    assert [ids(text) for text in texts] == [bos + line for line in expected]
