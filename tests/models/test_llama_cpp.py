"""What llama.cpp's own source holds: its converter, and real vocabularies with the ids that it gives.

LANEFOLD_LLAMA_CPP names a checkout. Nothing in it needs to be built.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from logits import Checkpoint, Run
from tiny_checkpoints import CASES, F32, Case, gemma, gpt2, logits_of, write_checkpoint

SOURCE = Path(os.environ.get("LANEFOLD_LLAMA_CPP", ""))
pytestmark = pytest.mark.skipif(not SOURCE.name, reason="LANEFOLD_LLAMA_CPP does not name llama.cpp's source")

# The tiny checkpoints have no tokenizer for the converter to read.
CONVERT = """
import sys, pathlib, conversion, gguf, json
for folder in map(pathlib.Path, sys.argv[1:]):
    kind = conversion.get_model_class(json.loads((folder / "config.json").read_text())["architectures"][0])
    kind.set_vocab = lambda model: model.gguf_writer.add_tokenizer_model("none")
    kind(folder, gguf.LlamaFileType.ALL_F32, folder.with_suffix(".gguf")).write()
"""
# Those whose settings a GGUF has keys for.
KEPT = ["llama3", "llama-linear-biases", "mistral", "qwen2-yarn", "qwen3", "phi3-long-factors", "phi3-window"]
CONVERTED = {name: Case(CASES[name].config, F32, v5=True) for name in KEPT} | {
    "gpt2": Case(gpt2(n_ctx=300), F32, v5=True),
    "gemma3": Case(gemma(num_hidden_layers=6, sliding_window_pattern=6, query_pre_attn_scalar=32), F32, v5=True),
}


def test_converted_families_match_transformers(bin_dir, tmp_path, subtests):
    for name, case in CONVERTED.items():
        write_checkpoint(case, tmp_path / name)
        tokens = {"model": {"vocab": list(range(case.config["vocab_size"]))}, "added_tokens": []}
        (tmp_path / name / "tokenizer.json").write_text(json.dumps(tokens))
    paths = os.pathsep.join([str(SOURCE), str(SOURCE / "gguf-py"), os.environ.get("PYTHONPATH", "")])
    folders = [tmp_path / name for name in CONVERTED]
    subprocess.run([sys.executable, "-B", "-c", CONVERT, *folders], env=os.environ | {"PYTHONPATH": paths}, check=True)
    (tmp_path / "out").mkdir()
    run = Run(bin_dir, "cpu", [folder.with_suffix(".gguf") for folder in folders], tmp_path / "out")
    for folder, case in zip(folders, CONVERTED.values(), strict=True):
        with subtests.test(folder.name):
            expected = Checkpoint(folder, logits_of(case, folder, F32), logits_of(case, folder, case.operand_type))
            assert expected.error_ratio(run.logits(f"{folder.name}.gguf")) <= 2


VOCABULARIES = "llama-spm llama-bpe phi-3 qwen2 gpt-2 starcoder refact command-r mpt falcon deepseek-coder"


@pytest.mark.parametrize("name", VOCABULARIES.split())
def test_vocabularies_give_llama_cpps_ids(name, bin_dir):
    path = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{path}.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    expected = [list(map(int, line.split())) for line in Path(f"{path}.out").read_text().splitlines()]

    def ids(text):
        command = [bin_dir / "lanefold", "tokenize", path, "-f", "-"]
        return list(map(int, subprocess.run(command, input=text, capture_output=True, check=True).stdout.split()))

    bos = ids(b"")  # their lists leave it out
    assert len(texts) > 40
    assert [ids(text) for text in texts] == [bos + line for line in expected]
