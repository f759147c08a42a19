"""A GGUF's vocabulary gives the ids of the library that trained it."""

import io
import json
import subprocess
from pathlib import Path

import pytest
import tokenizers

gguf = pytest.importorskip("gguf")
sentencepiece = pytest.importorskip("sentencepiece")

LINES = (Path(__file__).parents[2] / "LICENSE").read_text().splitlines()
TEXTS = ["\n".join(LINES[:60]), " the  Work's 2024 licence\t\n\n", "naïve 🦀 日本語", "q" * 5000]


@pytest.fixture
def ids(bin_dir, tmp_path):
    """Writes a file with no tensors, and gives its ids for each text."""

    def run(add_vocabulary):
        import gguf_files

        writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama")
        add_vocabulary(writer)
        gguf_files.finish(writer)
        command = [bin_dir / "lanefold", "tokenize", tmp_path / "a.gguf", "-p"]
        return [list(map(int, subprocess.check_output([*command, text]).split())) for text in TEXTS]

    return run


def test_sentencepiece(ids):
    trained = io.BytesIO()
    as_llama = {"byte_fallback": True, "remove_extra_whitespaces": False, "normalization_rule_name": "identity"}
    as_llama |= {"allow_whitespace_only_pieces": True, "model_type": "bpe"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_writer=trained, vocab_size=700, **as_llama
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())

    def add(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list([pieces.id_to_piece(i) for i in range(len(pieces))])
        writer.add_token_scores([pieces.get_score(i) for i in range(len(pieces))])

    assert ids(add) == [pieces.encode(text, add_bos=True) for text in TEXTS]


def test_byte_level(ids):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(LINES, vocab_size=700, show_progress=False)
    model = json.loads(trained.to_str())["model"]

    def add(writer):
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
        writer.add_token_merges([" ".join(pair) for pair in model["merges"]])

    assert ids(add) == [trained.encode(text).ids for text in TEXTS]
