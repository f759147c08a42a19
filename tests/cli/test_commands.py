"""Each command's flags, output and refusals, on a scripted model."""

import math
import os
import re
import socket
import subprocess

import pytest

from cli.program import SECONDS, Program
from cli.scripted_model import CONTROLS, END, LOOP, WIDTH, write_model

TINY_SHAPE = ["--shape", "smollm2-135m", "--layers", 1]


@pytest.fixture(scope="module")
def lanefold(bin_dir):
    return Program(bin_dir)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("cli") / "my model")


def prompt_of(answer):
    return bytes(answer["prompt_tokens"]).decode()


def test_help_and_version(lanefold):
    overview, _ = lanefold("--help")
    commands = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"run", "generate", "tokenize", "perplexity", "bench", "verify", "kernels", "families"} <= set(commands)
    for command in commands:
        assert "--json" in lanefold(command, "--help")[0]
    assert lanefold("--version")[0].startswith("lanefold 0.")
    assert {"gpt2", "llama"} <= {family["name"] for family in lanefold.json("families")["families"]}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "no command"),
        ("chat", "'chat' is not a command"),
        ("run", "MODEL is missing"),
        ("run M one two", "'two'"),
        ("run M --colour", "--colour"),
        ("generate M", "-p TEXT or -f FILE"),
        ("generate M -p x -f y", "-p TEXT or -f FILE"),
        ("generate M -m N -p x", "model already"),
        ("generate M -p", "--prompt"),
        ("generate M -p x -n 1 -n 2", "--n-predict"),
        ("generate M -p x -n 1.5", "'1.5' is not a whole number"),
        ("generate M -p x -n 99999999999", "99999999999"),
        ("generate M -p x --temp nan", "'nan'"),
        ("generate M -p x --temp inf", "'inf'"),
        ("generate M -p x --temp -1", "'-1'"),
        ("generate M -p x --top-p 1.5", "from 0 to 1"),
        ("generate M -p x --repeat-penalty 0", "'0'"),
        ("generate M -p x -t 0", "--threads"),
        ("generate M -p x --device tpu", "'tpu' is not a device"),
        ("generate M -p x --memory-limit lots", "lots"),
        ("perplexity M -p x -c 1", "-c 1"),
        ("bench", "--shape"),
        ("bench M --shape S", "not both"),
        ("bench M --layers 2", "--shape"),
        ("bench M -p 0 -n 0", "nothing to time"),
    ],
)
def test_a_wrong_command_line_exits_with_2(lanefold, arguments, words):
    assert words in lanefold.refusal(*arguments.split(), code=2)


@pytest.mark.parametrize(
    "command", ["run M x", "generate M -p x", "perplexity M -f F", "bench M", "verify M", "kernels M"]
)
def test_an_absent_device_is_refused_before_the_model_is_looked_for(lanefold, command):
    assert "Metal" in lanefold.refusal(*command.split(), "--device", "metal")
    assert "ROCm" in lanefold.refusal(*command.split(), LANEFOLD_DEVICE="rocm")
    assert re.search("CUDA|NVIDIA", lanefold.refusal(*command.split(), "--device", "cuda:99"))


def test_bad_input_exits_with_1(lanefold, model, tmp_path):
    assert "bert" in lanefold.refusal("run", write_model(tmp_path / "bert", model_type="bert"), "hi")
    too_long = lanefold.refusal("generate", model, "-p", "x" * 65, "-c", 64)
    assert "65 tokens" in too_long and "holds 64" in too_long and "-c" in too_long
    assert "32768" in lanefold.refusal("generate", model, "-p", "x", "-c", 32769)
    assert "empty" in lanefold.refusal("generate", model, "-p", "")
    assert "empty" in lanefold.refusal("run", model, piped=b"\n")
    assert "absent.txt" in lanefold.refusal("generate", model, "-f", tmp_path / "absent.txt")
    assert "at least 2" in lanefold.refusal("perplexity", model, "-p", "x")
    assert "100.00 KiB" in lanefold.refusal("run", model, "hi", LANEFOLD_MEMORY_LIMIT="100K")


def test_generate(bin_dir, model, device):
    answer = Program(bin_dir, device).json("generate", model, "-p", "hi")
    assert (answer["tokens"], answer["text"], answer["finish_reason"]) == ([*b"ok", END], "ok", "stop")
    assert answer["device"].startswith(device) and answer["seed"] is None and answer["decode_tok_s"] > 0
    assert answer["logprobs"] == pytest.approx([-math.log1p(END * math.exp(-0.5 * WIDTH**0.5))] * 3, rel=0.1)


def test_where_a_completion_ends(lanefold, model):
    assert lanefold("generate", "-m", model, "-p", "hi")[0] == "ok\n"
    assert lanefold.json("generate", model, "-p", "hi", "-n", 5, "--ignore-eos")["tokens"] == [*b"ok", END, *b"ok"]
    endless = lanefold.json("generate", model, "-p", LOOP)
    assert (endless["text"], endless["finish_reason"]) == (LOOP * 256, "length")
    for count in [0, 1]:
        short = lanefold.json("generate", model, "-p", "hi", "-n", count)
        assert (len(short["tokens"]), short["decode_tok_s"]) == (count, None)
    out, err = lanefold("generate", model, "-p", LOOP * 3, "-n", -1, "-c", 10)
    assert out == LOOP * 8 + "\n" and "warning: the reply is cut short, because the context of 10" in err


def test_the_context_is_the_largest_that_fits_and_is_printed(lanefold, model):
    assert "context of 32768 tokens" in lanefold("generate", model, "-p", "hi")[1]
    context = lanefold.json("generate", model, "-p", "hi", "--memory-limit", "4M")["context"]
    assert 1000 < context < 32768
    assert "4.00 MiB" in lanefold.refusal("generate", model, "-p", "hi", "--memory-limit", "4M", "-c", context + 16)


@pytest.mark.parametrize("text", ["-m", "--json", "[a,b]", "{}", "%%", " two\nlines ", "é🦀"])
def test_a_prompt_stays_text(lanefold, model, text):
    assert lanefold.json("tokenize", model, "-p", text)["tokens"] == list(text.encode())


def test_prompt_files(lanefold, model, tmp_path):
    file = tmp_path / "my prompt.txt"
    file.write_bytes(b"\xef\xbb\xbfa\n")
    assert (
        lanefold("tokenize", model, "-f", file)
        == lanefold("tokenize", model, "-f", "-", piped=b"a\n")
        == ("97 10\n", "")
    )
    file.write_bytes(b"a\r\n")
    out, err = lanefold("tokenize", model, "-f", file)
    assert out == "97 13 10\n" and "CRLF" in err
    file.write_bytes("é".encode("utf-16"))
    refusal = lanefold.refusal("tokenize", model, "-f", file)
    assert "my prompt.txt" in refusal and "UTF-8" in refusal


def test_tokenize_needs_no_weights(lanefold, tmp_path):
    (write_model(tmp_path) / "model.safetensors").unlink()
    assert lanefold.json("tokenize", tmp_path, "-p", "a<end>")["tokens"] == [ord("a"), END]


def test_sampling_defaults_come_from_the_generation_config(lanefold, tmp_path):
    def draw(*flags, **generation):
        folder = write_model(tmp_path, generation=generation)
        return lanefold.json("generate", folder, "-p", LOOP, "-n", 20, "--ignore-eos", *flags)

    greedy = [ord(LOOP)] * 20
    hot = draw(do_sample=True, temperature=9.0)
    assert hot["tokens"] != greedy
    assert draw("--temp", 9, "--seed", hot["seed"])["tokens"] == hot["tokens"]
    assert draw(do_sample=True, temperature=9.0, top_k=1)["tokens"] == greedy
    assert draw("--temp", 0, do_sample=True, temperature=9.0)["tokens"] == greedy
    assert draw(temperature=9.0)["tokens"] == greedy
    assert draw("--top-k", 50, temperature=9.0)["tokens"] != greedy
    assert draw("--temp", "1e-38")["tokens"] == greedy


def test_penalties_count_the_recent_tokens(lanefold, model):
    def repeats(*flags):
        tokens = lanefold.json("generate", model, "-p", LOOP, "-n", 8, *flags)["tokens"]
        return next((i for i, token in enumerate(tokens) if token != ord(LOOP)), 8)

    # The loop's logit is near 9 and every other is 0.
    assert repeats("--presence-penalty", 8) == 8
    assert repeats("--presence-penalty", 10) == 0
    assert repeats("--presence-penalty", 5, "--repeat-penalty", 2) == 0
    assert repeats("--frequency-penalty", 2) == 4
    assert repeats("--frequency-penalty", 2, "--repeat-last-n", 4) == 8


def test_run_takes_a_prompt_piped_input_or_both(lanefold, model):
    out, err = lanefold("run", "-m", model, "hi")
    assert out == "ok\n" and err.splitlines()[-1].startswith("cpu: ") and "tok/s" in err.splitlines()[-1]
    assert prompt_of(lanefold.json("run", model, piped=b"piped\n")) == "[user]piped"
    both = lanefold.json("run", model, "typed <end>", "--system", "be brief", piped=b"piped\n")
    assert prompt_of(both) == "[system]be brief[user]typed <end>\n\npiped"
    assert lanefold("run", model, "!")[0] == CONTROLS + "\n"  # a pipe gets the bytes as they are


def test_piped_input_may_come_through_a_socket(lanefold, model):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"hi")
        ours.shutdown(socket.SHUT_WR)
        command = [lanefold.path, "run", model]
        assert (
            subprocess.check_output(command, stdin=theirs.fileno(), env=lanefold.environment, timeout=SECONDS)
            == b"ok\n"
        )


def test_a_model_with_no_template_completes_and_says_so(lanefold, tmp_path):
    folder = write_model(tmp_path, template=None)
    out, err = lanefold("run", folder, LOOP)
    assert out == LOOP * 256 + "\n" and "no chat template" in err and "-n 256" in err
    assert "--system" in lanefold.refusal("run", folder, "hi", "--system", "be brief")


def test_a_reader_that_has_gone_is_an_error_and_not_a_signal(lanefold, model):
    reader, writer = os.pipe()
    os.close(reader)
    command = [lanefold.path, "generate", model, "-p", LOOP]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=lanefold.environment, timeout=SECONDS)
    os.close(writer)
    assert done.returncode == 1 and b"Broken pipe" in done.stderr


def test_perplexity_windows_each_repeat_a_leading_bos(lanefold, tmp_path):
    folder = write_model(tmp_path)
    plain = lanefold.json("perplexity", folder, "-p", "x" * 9, "-c", 4)
    assert (plain["windows"], plain["scored_tokens"]) == (2, 6)  # the ninth token would be a window of its own
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<end>"}'
    )
    led = lanefold.json("perplexity", folder, "-p", "<end>" + "x" * 9, "-c", 4)
    assert (led["windows"], led["scored_tokens"]) == (3, 9)


def test_bench_counts_the_bytes_that_a_step_reads(lanefold):
    figures = lanefold.json("bench", *TINY_SHAPE, "-p", 0, "-n", 3, "--depth", 40, "--batch", 2, "-r", 1)
    assert figures["prefill_tok_s"] is None
    matrices = 2 * 576 * (49152 + 2 * 576 + 2 * 192 + 3 * 1536)  # the head, q and o, k and v, and the MLP
    keys_and_values = 2 * 2 * 192 * 42  # the three steps see 41, 42 and 43 tokens
    bytes_per_token = figures["decode_gb_s"] * 1e9 / figures["decode_tok_s"]
    assert bytes_per_token == pytest.approx(matrices / 2 + keys_and_values, rel=1e-9)


def test_bench(lanefold, model):
    figures = lanefold.json("bench", model, "-p", 20, "-n", 0, "--depth", 7)
    assert figures["prefill_tok_s"] > 0 and figures["decode_tok_s"] is figures["decode_gb_s"] is None
    assert "decode 4 at depth 300, 5 streams" in lanefold("bench", model, "-n", 4, "--depth", 300, "--batch", 5)[0]
    assert "8192" in lanefold.refusal("bench", *TINY_SHAPE, "-p", 9000)
    assert "llama-3.2-1b" in lanefold.refusal("bench", "--shape", "llama-9")


def test_verify(bin_dir, model, device):
    assert Program(bin_dir, device).json("verify", model)["passed"]


def test_verify_fails_where_rounding_cannot_explain_the_error(lanefold, tmp_path):
    # f32 cannot hold the square of 1e30, which the f64 reference's norm can.
    report = lanefold.json("verify", write_model(tmp_path, bias=1e30), code=1)
    assert not report["passed"] and report["decode"]["device_error"] > 3 * report["rounding_error"]


def test_kernels_lists_every_back_end(lanefold):
    listing = lanefold.json("kernels", LANEFOLD_DISABLE="rejection_sample")
    backends = {backend["backend"]: backend for backend in listing["backends"]}
    assert list(backends) == ["cpu", "cuda", "rocm", "metal"]
    assert not backends["metal"]["available"] and "Metal" in backends["metal"]["reason"]
    assert {port["op"] for port in backends["cpu"]["ports"] if port["disabled"]} == {"rejection_sample"}
    assert {"name": "fused_add_rms_norm", "fused": True} in listing["ops"]
    assert backends["metal"]["reason"] in lanefold("kernels")[0]


def test_kernels_shows_what_a_model_binds_to(bin_dir, device):
    def routes(op, **variables):
        bindings = Program(bin_dir, device).json("kernels", *TINY_SHAPE, "-c", 4096, **variables)["bindings"]
        return [route for route in bindings if route["op"] == op]

    attention = routes("paged_attention")
    steps = sum((r["rows"][1] - r["rows"][0] + 1) * (r["context"][1] - r["context"][0] + 1) for r in attention)
    assert len(attention) > 1 and steps == max(route["rows"][1] for route in attention) * 4096
    [sampler] = routes("gumbel_max_sample", LANEFOLD_DISABLE="gumbel_max_sample")
    assert sampler["ports"] == ["add_gumbel_noise", "argmax"] and "disabled" in sampler["why"]


def test_one_port_serves_rope_and_attention_unless_either_is_disabled(bin_dir, device):
    if device == "cpu":
        pytest.skip("the CPU has no such port")

    def ports(disabled):
        routes = Program(bin_dir, device).json("kernels", *TINY_SHAPE, "-c", 128, LANEFOLD_DISABLE=disabled)["bindings"]
        one_row = {route["op"]: route["ports"] for route in routes if route["rows"][0] == 1}
        return one_row["fused_rope_qk_append"] + one_row["paged_attention"]

    assert ports("") == ["rope_attention_decode"] * 2
    assert ports("paged_attention") == [
        "fused_rope_qk_append",
        "paged_attention_decode_v2_partial",
        "paged_attention_merge_states",
    ]
    assert ports("fused_rope_qk_append")[-2:] == ["kv_append", "paged_attention_decode"]


def test_notes_are_printed(lanefold, model):
    assert "note: LANEFOLD_DISABLE names typo" in lanefold("generate", model, "-p", "hi", LANEFOLD_DISABLE="typo")[1]
