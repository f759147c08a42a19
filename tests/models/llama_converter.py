"""Runs llama.cpp's converter on tiny checkpoints. LANEFOLD_LLAMA_CPP names a checkout, which need not be built."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tiny_checkpoints import VOCABULARY

SOURCE = Path(os.environ.get("LANEFOLD_LLAMA_CPP", ""))
ABSENT = "LANEFOLD_LLAMA_CPP does not name llama.cpp's source"

# The tiny checkpoints have no tokenizer for the converter to read. Its Q4_0 goes where llama-quantize would put it.
CONVERT = """
import sys, pathlib, conversion, gguf, json
def choose_type(model, name, new_name, layer, dimensions):
    is_matrix = dimensions > 1 and new_name.endswith(".weight")
    kept = any(word in new_name for word in ("norm", "conv1d", "ffn_gate_inp"))
    return sys.argv[1] == "Q4_0" and is_matrix and not kept and gguf.GGMLQuantizationType.Q4_0
for folder in map(pathlib.Path, sys.argv[2:]):
    config = json.loads((folder / "config.json").read_text())
    kind = conversion.get_model_class(config["architectures"][0])
    kind.set_vocab = lambda model: model.gguf_writer.add_tokenizer_model("none")
    kind.tensor_force_quant = choose_type
    kind.no_mtp = not config.get("num_nextn_predict_layers") and not config.get("mtp_num_hidden_layers")
    # Through transformers' defaults, the converter would take a dense Nemotron for one with experts.
    settings = config if config["model_type"] == "nemotron_h" else None
    kind(folder, gguf.LlamaFileType.ALL_F32, folder.with_name(folder.name + ".gguf"), hparams=settings).write()
"""


def convert(folders: list[Path], matrix_type: str = "F32") -> None:
    """Writes FOLDER.gguf beside each folder."""
    paths = os.pathsep.join([str(SOURCE), str(SOURCE / "gguf-py"), os.environ.get("PYTHONPATH", "")])
    tokenizer = json.dumps({"model": {"vocab": list(range(VOCABULARY))}, "added_tokens": []})
    with tempfile.TemporaryDirectory() as scratch:
        copies = [shutil.copytree(folder, Path(scratch) / folder.name) for folder in folders]
        for copy in copies:
            (copy / "tokenizer.json").write_text(tokenizer)
        command = [sys.executable, "-B", "-c", CONVERT, matrix_type, *map(str, copies)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
        for folder in folders:
            shutil.move(Path(scratch) / f"{folder.name}.gguf", folder.parent)
