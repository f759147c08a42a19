"""Real checkpoints against transformers in f32."""

import functools
import math

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from cli.program import Program

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three primary colors of light are red, green and"
DRAWN = 16
WINDOW = 150  # more than one step's rows on the CPU, and than one span of attention
TEXT = """\
The ferry left the harbour at a quarter past six, before the bakery had opened and while the gulls were still asleep on
the roofs of the fish market. On board were two teachers, a crate of oranges and a man who repaired clocks. He had been
sent for because the clock in the island's only tower had stopped in the middle of winter, and nobody there could agree
on what time it had been since.

The crossing took 95 minutes. The teachers marked essays about volcanoes; the man looked at the water and counted the
waves, out of habit. When they landed, a girl with a bicycle was waiting to show him the way. "It isn't far," she said,
"but it is all uphill." She was right on both counts.

In the tower he found a nest of twigs wedged between two brass wheels, and three small eggs inside it. He thought for a
while, closed his bag, and went down to the café to explain that the clock would be mended in about six weeks. Until
then, he said, they could go on eating lunch whenever they were hungry. Most of them had been doing so anyway, and the
mayor admitted that the island had seldom been better run.
"""

both_models = pytest.mark.parametrize("name", [GPT2, SMOLLM2])


@functools.cache
def folder_of(name):
    return snapshot_download(
        name, allow_patterns=["*config.json", "*token*.json", "model.safetensors"], ignore_patterns="*/*"
    )


@functools.cache
def expected(name):
    tokenizer = AutoTokenizer.from_pretrained(folder_of(name))
    model = AutoModelForCausalLM.from_pretrained(folder_of(name), dtype=torch.float32)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    text = tokenizer(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        drawn = model.generate(
            **prompt, max_new_tokens=DRAWN, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        losses = [(model(ids, labels=ids).loss.item(), ids.shape[1] - 1) for ids in text.split(WINDOW, dim=1)]
    tokens = drawn.sequences[0, prompt.input_ids.shape[1] :].tolist()
    return {
        "text_tokens": text[0].tolist(),
        "prompt_tokens": prompt.input_ids[0].tolist(),
        "tokens": tokens,
        "logprobs": [row[0].log_softmax(0)[token].item() for row, token in zip(drawn.logits, tokens, strict=True)],
        "text": tokenizer.decode(tokens, skip_special_tokens=True),
        "perplexity": math.exp(sum(loss * count for loss, count in losses) / sum(count for _, count in losses)),
    }


@pytest.fixture
def lanefold(bin_dir, device):
    if device.startswith("sim"):
        pytest.skip("a simulated GPU is too slow for a real model")
    return Program(bin_dir, device)


@both_models
def test_token_ids(bin_dir, name):
    assert Program(bin_dir).json("tokenize", folder_of(name), "-p", TEXT)["tokens"] == expected(name)["text_tokens"]


@both_models
def test_greedy_continuation(lanefold, name):
    answer = lanefold.json("generate", folder_of(name), "-p", PROMPT, "-n", DRAWN, "--temp", 0)
    for field in ["prompt_tokens", "tokens", "text"]:
        assert answer[field] == expected(name)[field]
    # bf16 keeps 8 bits, and logits reach 32.
    assert answer["logprobs"] == pytest.approx(expected(name)["logprobs"], abs=32 / 2**8)


@both_models
def test_perplexity(lanefold, name, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    answer = lanefold.json("perplexity", folder_of(name), "-f", tmp_path / "text", "-c", WINDOW)
    assert answer["windows"] == 2
    assert answer["perplexity"] == pytest.approx(expected(name)["perplexity"], rel=0.005)


def test_a_chat_answers_sensibly(lanefold):
    question = "What is the capital of France?"
    answer = lanefold.json("run", folder_of(SMOLLM2), question)
    tokenizer = AutoTokenizer.from_pretrained(folder_of(SMOLLM2))
    rendered = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    assert answer["prompt_tokens"] == rendered["input_ids"]
    assert "Paris" in answer["text"] and answer["finish_reason"] == "stop"


def test_a_seed_gives_the_same_bits_on_any_number_of_threads(lanefold):
    def draw(seed, threads):
        flags = ["--temp", 1, "--top-p", 0.95, "--repeat-penalty", 1.1, "--seed", seed, "-t", threads, "--ignore-eos"]
        answer = lanefold.json("generate", folder_of(SMOLLM2), "-p", PROMPT, "-n", 12, *flags)
        return answer["tokens"], answer["logprobs"]

    assert draw(7, 1) == draw(7, 2) == draw(7, 3) != draw(8, 1)
